/* A client with no Python, which also takes the plugin through the sanitizers. */
#include "pjrt/abi/abi.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static const pjrt_api *api;
static pjrt_client *client;
static pjrt_device *const *devices;

/* Of the error, which it destroys; empty for none. */
static const char *message_of(pjrt_error *error) {
    static char text[512];
    if (!error) return "";
    Error_Message_args message = {sizeof message, .error = error};
    api->Error_Message(&message);
    snprintf(text, sizeof text, "%.*s", (int)message.message_size, message.message);
    api->Error_Destroy(&(Error_Destroy_args){.error = error});
    return text;
}

/* Calls a function, and gives its arguments as it left them. */
#define ASK(name, ...)                                       \
    ({                                                       \
        name##_args asked = {sizeof asked, __VA_ARGS__};     \
        const char *failure = message_of(api->name(&asked)); \
        cr_assert(!*failure, "%s: %s", #name, failure);      \
        asked;                                               \
    })
#define FAILURE_OF(name, ...) \
    message_of(api->name(&(name##_args){sizeof(name##_args), __VA_ARGS__}))

static void start(void) {
    void *plugin = dlopen(PLUGIN, RTLD_NOW);
    cr_assert(plugin, "%s", dlerror());
    api = ((const pjrt_api *(*)(void))dlsym(plugin, "GetPjrtApi"))();
    pjrt_named_value option = {.name = "cpu_devices", 11, VALUE_INT64, .int64_value = 2};
    client = ASK(Client_Create, .create_options = &option, .num_options = 1).client;
    Client_Devices_args found = ASK(Client_Devices, .client = client);
    cr_assert_eq(found.num_devices, 2);
    devices = found.devices;
}

static void stop(void) {
    ASK(Client_Destroy, .client = client);
}

TestSuite(pjrt, .init = start, .fini = stop);

static Client_BufferFromHostBuffer_args put(const float *pair, int device, int semantics) {
    return ASK(Client_BufferFromHostBuffer, .client = client, .data = pair, .type = TYPE_F32,
               .dims = (int64_t[]){2}, .num_dims = 1, .device = devices[device],
               .host_buffer_semantics = (pjrt_host_semantics)semantics);
}

static void expect_and_destroy(pjrt_buffer *buffer, float first, float second) {
    float got[2];
    ASK(Buffer_ToHostBuffer, .src = buffer, .dst = got, .dst_size = sizeof got);
    cr_expect(got[0] == first && got[1] == second, "%g %g", got[0], got[1]);
    ASK(Buffer_Destroy, .buffer = buffer);
}

static pjrt_program program_of(const char *text) {
    return (pjrt_program){.code = (char *)text, strlen(text), "mlir", 4};
}

static pjrt_executable *compile(const char *text, const char *options, size_t options_size) {
    pjrt_program program = program_of(text);
    return ASK(Client_Compile, .client = client, .program = &program, .compile_options = options,
               .compile_options_size = options_size)
        .executable;
}

static const char square_in_place[] =
    "func.func @main(%x: tensor<2xf32> {tf.aliasing_output = 0 : i32}) -> tensor<2xf32> {\n"
    "  %y = stablehlo.multiply %x, %x : tensor<2xf32>\n"
    "  return %y : tensor<2xf32>\n"
    "}\n";

static pjrt_buffer *run(pjrt_executable *executable, pjrt_buffer *x) {
    pjrt_buffer *y = NULL;
    ASK(LoadedExecutable_Execute, .executable = executable, .num_devices = 1, .num_args = 1,
        .argument_lists = (pjrt_buffer *const *[]){&x}, .output_lists = (pjrt_buffer * *[]){&y});
    return y;
}

Test(pjrt, a_donated_buffer_is_consumed_unless_the_client_is_reading_it) {
    pjrt_executable *square = compile(square_in_place, NULL, 0);
    pjrt_buffer *x = put((float[]){2, 3}, 0, 0).buffer;
    ASK(Buffer_IncreaseExternalReferenceCount, .buffer = x);
    expect_and_destroy(run(square, x), 4, 9);
    cr_expect(!ASK(Buffer_IsDeleted, .buffer = x).is_deleted);
    ASK(Buffer_DecreaseExternalReferenceCount, .buffer = x);
    expect_and_destroy(run(square, x), 4, 9);
    cr_expect(strstr(FAILURE_OF(Buffer_UnsafePointer, .buffer = x), "deleted or donated"));
    ASK(Buffer_Destroy, .buffer = x);
    ASK(LoadedExecutable_Destroy, .executable = square);
}

static void count_call(pjrt_error *error, void *calls) {
    *(int *)calls += !error;
}

Test(pjrt, the_hosts_memory_is_lent_until_its_buffer_is_gone) {
    _Alignas(64) float host[] = {5, 6};
    Client_BufferFromHostBuffer_args lent = put(host, 0, HOST_IMMUTABLE_ZERO_COPY);
    cr_expect_eq(ASK(Buffer_UnsafePointer, .buffer = lent.buffer).buffer_pointer, (uintptr_t)host);
    int calls = 0;
    ASK(Event_OnReady, .event = lent.done_with_host_buffer, count_call, &calls);
    ASK(Event_Destroy, .event = lent.done_with_host_buffer);
    cr_expect_eq(calls, 0);
    pjrt_executable *square = compile(square_in_place, NULL, 0);
    expect_and_destroy(run(square, lent.buffer), 25, 36);
    cr_expect(host[0] == 5 && host[1] == 6);
    cr_expect_eq(calls, 1);
    ASK(Buffer_Destroy, .buffer = lent.buffer);
    ASK(LoadedExecutable_Destroy, .executable = square);
}

Test(pjrt, partitions_run_on_the_devices_that_the_options_name) {
    static const char reverse[] =
        "sdy.mesh @mesh = <[\"a\"=2]>\n"
        "func.func @main(%x: tensor<4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{\"a\"}]>})\n"
        "    -> (tensor<4xf32> {sdy.sharding = #sdy.sharding<@mesh, [{\"a\"}]>}) {\n"
        "  %y = stablehlo.reverse %x, dims = [0] : tensor<4xf32>\n"
        "  return %y : tensor<4xf32>\n"
        "}\n";
    /* Build options with 2 partitions, on the devices 1 and 0. */
    static const char options[] =
        "\x1a\x0e\x28\x02\x4a\x0a\x1a\x03\x0a\x01\x01\x1a\x03\x0a\x01\x00";
    pjrt_executable *executable = compile(reverse, options, sizeof options - 1);
    pjrt_buffer *x[] = {put((float[]){1, 2}, 1, 0).buffer, put((float[]){3, 4}, 0, 0).buffer},
                *y[2];
    ASK(LoadedExecutable_Execute, .executable = executable, .num_devices = 2, .num_args = 1,
        .argument_lists = (pjrt_buffer *const *[]){&x[0], &x[1]},
        .output_lists = (pjrt_buffer * *[]){&y[0], &y[1]});
    cr_expect_eq(ASK(Buffer_Device, .buffer = y[0]).device, devices[1]);
    expect_and_destroy(y[0], 4, 3);
    expect_and_destroy(y[1], 2, 1);
    expect_and_destroy(x[0], 1, 2);
    expect_and_destroy(x[1], 3, 4);
    ASK(LoadedExecutable_Destroy, .executable = executable);
}

Test(pjrt, bad_input_is_an_error) {
    pjrt_program program = program_of("func.func @main(");
    cr_expect(strstr(FAILURE_OF(Client_Compile, .client = client, .program = &program), ":1:"));
    program = program_of(square_in_place);
    cr_expect(strstr(FAILURE_OF(Client_Compile, .client = client, .program = &program,
                                .compile_options = "\x1a\x02\x28\x03", .compile_options_size = 4),
                     "is for 3 devices"));
    cr_expect(strstr(FAILURE_OF(Client_LookupDevice, .client = client, .id = 2), "no device 2"));
    cr_expect(
        strstr(FAILURE_OF(Executable_DeserializeAndLoad, .client = client,
                          .serialized_executable = "\x0a\x7f", .serialized_executable_size = 2),
               "not an executable"));
    cr_expect(strstr(message_of(api->Client_DmaMap(NULL)), "PJRT_Client_DmaMap"));
}
