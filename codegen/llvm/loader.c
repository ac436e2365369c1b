/* Loading objects through ORC. Each object has a library of its own, so that objects may share
 * symbol names. The C API cannot remove a library, so emptied ones are used again. */
#include "codegen/codegen.h"
#include "codegen/llvm/object.h"

#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct library {
    LLVMOrcJITDylibRef symbols;
    struct library *next_spare;
} library;

struct codegen_image {
    codegen_loader *loader;
    int count;
    library *libraries[]; /* by object */
};

struct codegen_loader {
    pthread_mutex_t lock;
    LLVMOrcLLJITRef jit;
    library *spares;
    unsigned libraries;
};

/* Records the error, if there is one, and says whether there was. */
static bool failed(LLVMErrorRef error) {
    if (!error) return false;
    char *message = LLVMGetErrorMessage(error);
    error_set(WF_ERROR_INTERNAL, "cannot load generated code: %s", message);
    LLVMDisposeErrorMessage(message);
    return true;
}

/* ORC would print it. The lookup that it spoils fails as well. */
static void record_error(void *unused, LLVMErrorRef error) {
    (void)unused;
    failed(error);
}

codegen_loader *codegen_loader_create(void) {
    llvm_start();
    codegen_loader *loader = calloc(1, sizeof *loader);
    if (!loader) {
        error_set(WF_ERROR_MEMORY, "out of memory");
        return NULL;
    }
    if (failed(LLVMOrcCreateLLJIT(&loader->jit, NULL))) {
        free(loader);
        return NULL;
    }
    LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(loader->jit),
                                            record_error, NULL);
    pthread_mutex_init(&loader->lock, NULL);
    return loader;
}

void codegen_loader_release(codegen_loader *loader) {
    if (!loader) return;
    for (library *spare = loader->spares, *next; spare; spare = next) {
        next = spare->next_spare;
        free(spare);
    }
    LLVMConsumeError(LLVMOrcDisposeLLJIT(loader->jit));
    pthread_mutex_destroy(&loader->lock);
    free(loader);
}

static library *take_library(codegen_loader *loader) {
    library *taken = loader->spares;
    if (taken) {
        loader->spares = taken->next_spare;
        return taken;
    }
    taken = calloc(1, sizeof *taken);
    if (!taken) {
        error_set(WF_ERROR_MEMORY, "out of memory");
        return NULL;
    }
    char name[32];
    snprintf(name, sizeof name, "library%u", loader->libraries++);
    taken->symbols = LLVMOrcExecutionSessionCreateBareJITDylib(
        LLVMOrcLLJITGetExecutionSession(loader->jit), name);
    /* Only sanitized code refers to anything outside itself. */
    LLVMOrcDefinitionGeneratorRef process;
    if (!failed(LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(&process, 0, NULL, NULL)))
        LLVMOrcJITDylibAddGenerator(taken->symbols, process);
    return taken;
}

static void store_address(LLVMErrorRef error, LLVMOrcCSymbolMapPairs found, size_t count,
                          void *entry) {
    if (!failed(error) && count == 1) *(LLVMOrcExecutorAddress *)entry = found[0].Sym.Address;
}

/* The lookup owns the name. The JIT has no threads, so it has ended when it returns. */
static program_entry *find_entry(const codegen_image *image, int object, const char *name) {
    LLVMOrcLLJITRef jit = image->loader->jit;
    LLVMOrcCJITDylibSearchOrderElement where = {image->libraries[object]->symbols,
                                                LLVMOrcJITDylibLookupFlagsMatchAllSymbols};
    LLVMOrcCLookupSetElement symbol = {LLVMOrcLLJITMangleAndIntern(jit, name),
                                       LLVMOrcSymbolLookupFlagsRequiredSymbol};
    union {
        LLVMOrcExecutorAddress address;
        program_entry *entry;
    } found = {0};
    LLVMOrcExecutionSessionLookup(LLVMOrcLLJITGetExecutionSession(jit), LLVMOrcLookupKindStatic,
                                  &where, 1, &symbol, 1, store_address, &found.address);
    return found.entry;
}

static bool fill_image(codegen_image *image, const program *compiled, program_entry **entries) {
    EACH (i, compiled->objects) {
        library *own = take_library(image->loader);
        if (!own) return false;
        image->libraries[image->count++] = own;
        program_object object = compiled->objects.at[i];
        char name[32]; /* ORC makes a symbol of it for a sanitized object's constructors */
        snprintf(name, sizeof name, "weft%d", i);
        LLVMMemoryBufferRef copy = LLVMCreateMemoryBufferWithMemoryRangeCopy(
            compiled->code.at + object.offset, (size_t)object.size, name);
        if (failed(LLVMOrcLLJITAddObjectFile(image->loader->jit, own->symbols, copy))) return false;
    }
    EACH (i, compiled->functions) {
        program_function function = compiled->functions.at[i];
        entries[i] = find_entry(image, function.object, compiled->strings.at + function.name);
        if (!entries[i]) return false;
    }
    return true;
}

codegen_image *codegen_load(codegen_loader *loader, const program *compiled,
                            program_entry **entries) {
    codegen_image *image =
        calloc(1, sizeof *image + (size_t)compiled->objects.count * sizeof(library *));
    if (!image) {
        error_set(WF_ERROR_MEMORY, "out of memory");
        return NULL;
    }
    image->loader = loader;
    pthread_mutex_lock(&loader->lock);
    bool filled = fill_image(image, compiled, entries);
    pthread_mutex_unlock(&loader->lock);
    if (filled) return image;
    codegen_unload(image);
    return NULL;
}

void codegen_unload(codegen_image *image) {
    if (!image) return;
    codegen_loader *loader = image->loader;
    pthread_mutex_lock(&loader->lock);
    EACH (i, *image) {
        library *emptied = image->libraries[i];
        LLVMConsumeError(LLVMOrcJITDylibClear(emptied->symbols));
        emptied->next_spare = loader->spares;
        loader->spares = emptied;
    }
    LLVMOrcSymbolStringPoolClearDeadEntries(
        LLVMOrcExecutionSessionGetSymbolStringPool(LLVMOrcLLJITGetExecutionSession(loader->jit)));
    pthread_mutex_unlock(&loader->lock);
    free(image);
}
