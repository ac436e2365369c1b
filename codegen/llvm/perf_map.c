/* Names generated functions for perf, in the file where it looks for a process's JIT code. */
#include "codegen/codegen.h"

#include <fcntl.h>
#include <inttypes.h>
#include <llvm-c/Core.h>
#include <llvm-c/Object.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static void write_symbols(int file, LLVMBinaryRef object, int position, const program *compiled,
                          program_entry *const *entries) {
    LLVMSymbolIteratorRef symbol = LLVMObjectFileCopySymbolIterator(object);
    for (; !LLVMObjectFileIsSymbolIteratorAtEnd(object, symbol); LLVMMoveToNextSymbol(symbol))
        EACH (i, compiled->functions) {
            const char *name = compiled->strings.at + compiled->functions.at[i].name;
            if (compiled->functions.at[i].object == position &&
                strcmp(name, LLVMGetSymbolName(symbol)) == 0)
                dprintf(file, "%" PRIxPTR " %" PRIx64 " %s\n", (uintptr_t)entries[i],
                        LLVMGetSymbolSize(symbol), name);
        }
    LLVMDisposeSymbolIterator(symbol);
}

void codegen_write_perf_map(const program *compiled, program_entry *const *entries) {
    char path[40];
    snprintf(path, sizeof path, "/tmp/perf-%d.map", (int)getpid());
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (file < 0) return;
    EACH (i, compiled->objects) {
        program_object where = compiled->objects.at[i];
        LLVMMemoryBufferRef bytes = LLVMCreateMemoryBufferWithMemoryRangeCopy(
            compiled->code.at + where.offset, (size_t)where.size, "weft");
        char *message = NULL;
        LLVMBinaryRef object = LLVMCreateBinary(bytes, NULL, &message);
        if (object) {
            write_symbols(file, object, i, compiled, entries);
            LLVMDisposeBinary(object);
        }
        LLVMDisposeMessage(message);
        LLVMDisposeMemoryBuffer(bytes);
    }
    close(file);
}
