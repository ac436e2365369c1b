/* The stand-ins for cuBLAS and NCCL. */
#include "cublas_api.h"
#include "nccl_api.h"
#include "tests/harness.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

/* Two batches of C (2 x 2) = 2 A^T B, where A is stored 3 x 2 and B, which both share, 3 x 2. */
static cublasStatus_t multiply(cublasHandle_t handle, CUdeviceptr a, int a_leading, CUdeviceptr b,
                               CUdeviceptr c, int compute_type) {
    return cublasGemmStridedBatchedEx(handle, CUBLAS_OP_T, CUBLAS_OP_N, 2, 2, 3, &(float){2},
                                      (void *)a, CUDA_R_32F, a_leading, 6, (void *)b, CUDA_R_32F, 3,
                                      0, &(float){0}, (void *)c, CUDA_R_32F, 2, 4, 2, compute_type,
                                      CUBLAS_GEMM_DEFAULT);
}

Test(cublas, products_are_column_major_checked_and_in_stream_order) {
    setenv("STANDIN_DEVICES", "2", 1);
    CUcontext other = start(1), own = start(0);
    CUdeviceptr a = new_buffer((float[]){1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, 48);
    CUdeviceptr b = new_buffer((float[]){1, 0, 0, 0, 1, 1}, 24), c = new_buffer(NULL, 32);
    CUstream stream = new_stream();
    cublasHandle_t handle;
    MUST(cublasCreate_v2(&handle));
    MUST(cublasSetStream_v2(handle, stream));
    MUST(multiply(handle, a, 3, b, c, CUBLAS_COMPUTE_32F));
    cr_assert_eq(fetch_word(c, NULL), 0xffffffff);
    float got[8], expected[] = {2, 8, 10, 22, 14, 20, 34, 46};
    MUST(fetch(got, c, sizeof got, stream));
    cr_assert_arr_eq(got, expected, sizeof got);

    cr_assert_eq(multiply(handle, a, 3, b, c, CUBLAS_COMPUTE_64F), CUBLAS_STATUS_NOT_SUPPORTED);
    REFUSED(multiply(handle, a, 2, b, c, CUBLAS_COMPUTE_32F), CUBLAS_STATUS_INVALID_VALUE,
            "malformed");
    REFUSED(multiply(handle, a, 3, b, a, CUBLAS_COMPUTE_32F), CUBLAS_STATUS_INVALID_VALUE,
            "overwrites");
    MUST(cuCtxSetCurrent(other));
    REFUSED(multiply(handle, a, 3, b, c, CUBLAS_COMPUTE_32F), CUBLAS_STATUS_EXECUTION_FAILED,
            "device 0's");
    MUST(cuCtxSetCurrent(own));
    MUST(multiply(handle, a, 4, b, c, CUBLAS_COMPUTE_32F));
    MUST(cublasDestroy_v2(handle));
    REFUSED(cuStreamSynchronize(stream), CUDA_ERROR_ILLEGAL_ADDRESS, "out of bounds");
}

/* A part is longer than what a channel holds. */
enum { RANKS = 3, PART = 20000 };

typedef struct {
    ncclUniqueId id;
    int rank;
    ncclResult_t outcome;
    ncclComm_t comm;
    CUcontext context;
    CUstream stream;
    CUdeviceptr from, to;
} member;

static int32_t element_of(int rank, int index) {
    return index * (rank - 1) + rank;
}

static void prepare(member *m, ncclUniqueId id, int rank, CUdevice device) {
    static int32_t elements[RANKS * PART];
    for (int i = 0; i < RANKS * PART; i++) elements[i] = element_of(rank, i);
    *m = (member){id, rank, .context = start(device)};
    m->stream = new_stream();
    m->from = new_buffer(elements, sizeof elements);
    m->to = new_buffer(NULL, sizeof elements);
}

static void join_all(member *members, int devices) {
    setenv("STANDIN_DEVICES", "3", 1);
    ncclUniqueId id;
    MUST(ncclGetUniqueId(&id));
    ncclConfig_t config = {sizeof config, 0xcafebeef, 21400, .blocking = 0};
    for (int rank = 0; rank < RANKS; rank++) {
        prepare(&members[rank], id, rank, rank % devices);
        cr_assert_eq(ncclCommInitRankConfig(&members[rank].comm, RANKS, id, rank, &config),
                     ncclInProgress);
    }
}

/* Twice round, since a rank connects only with those that have been asked before it. */
static ncclResult_t settle(member *members, int count) {
    for (int i = 0; i < 2 * count; i++)
        MUST(ncclCommGetAsyncError(members[i % count].comm, &members[i % count].outcome));
    return members->outcome;
}

static void *abort_one(void *comm) {
    ncclCommAbort(comm);
    return NULL;
}

static void abort_all(member *members) {
    pthread_t threads[RANKS];
    for (int i = 0; i < RANKS; i++) pthread_create(&threads[i], NULL, abort_one, members[i].comm);
    for (int i = 0; i < RANKS; i++) pthread_join(threads[i], NULL);
}

enum { SUM, SCATTERED_MAXIMUM, GATHER, ROTATE, KINDS };

static ncclResult_t issue(const member *m, int kind) {
    void *from = (void *)m->from, *to = (void *)m->to;
    if (kind == SUM) return ncclAllReduce(from, to, PART, ncclInt32, ncclSum, m->comm, m->stream);
    if (kind == SCATTERED_MAXIMUM)
        return ncclReduceScatter(from, to, PART, ncclInt32, ncclMax, m->comm, m->stream);
    if (kind == GATHER) return ncclAllGather(from, to, PART, ncclInt32, m->comm, m->stream);
    TRY(ncclGroupStart());
    TRY(ncclSend(from, PART, ncclInt32, (m->rank + RANKS - 1) % RANKS, m->comm, m->stream));
    TRY(ncclRecv(to, PART, ncclInt32, (m->rank + 1) % RANKS, m->comm, m->stream));
    return ncclGroupEnd();
}

static bool has_right_result(const member *m, int kind) {
    static int32_t got[RANKS * PART];
    cuCtxSetCurrent(m->context);
    if (fetch(got, m->to, sizeof got, m->stream)) return false;
    for (int i = 0; i < (kind == GATHER ? RANKS * PART : PART); i++) {
        int32_t expected[] = {[SUM] = element_of(0, i) + element_of(1, i) + element_of(2, i),
                              [SCATTERED_MAXIMUM] = element_of(2, m->rank * PART + i),
                              [GATHER] = element_of(i / PART, i % PART),
                              [ROTATE] = element_of((m->rank + 1) % RANKS, i)};
        if (got[i] != expected[kind]) return false;
    }
    return true;
}

Test(nccl, collectives_give_their_definitions) {
    member members[RANKS];
    join_all(members, RANKS);
    MUST(settle(members, RANKS));
    for (int kind = 0; kind < KINDS; kind++) {
        for (int rank = 0; rank < RANKS; rank++)
            cr_assert_eq(issue(&members[rank], kind), ncclInProgress);
        MUST(settle(members, RANKS));
        for (int rank = 0; rank < RANKS; rank++) cr_assert(has_right_result(&members[rank], kind));
    }
    abort_all(members);
}

/* Only the first process waits for its stream. The others wait for it to finish. */
Test(nccl, ranks_may_be_processes_whose_hosts_are_busy) {
    setenv("STANDIN_DEVICES", "3", 1);
    ncclUniqueId id;
    int finished[2], rank = 0;
    cr_assert(!ncclGetUniqueId(&id) && !pipe(finished));
    for (int child = 1; child < RANKS && !rank; child++) rank = fork() ? 0 : child;
    if (rank) alarm(60);
    member m;
    prepare(&m, id, rank, rank);
    bool is_issued = !ncclCommInitRank(&m.comm, RANKS, id, rank) && !issue(&m, SUM);
    if (rank) {
        close(finished[1]);
        _exit(read(finished[0], &(char){0}, 1) || !is_issued || !has_right_result(&m, SUM));
    }
    cr_assert(is_issued && has_right_result(&m, SUM));
    close(finished[1]);
    for (int status; wait(&status) > 0;) cr_assert_eq(status, 0);
    MUST(ncclCommDestroy(m.comm));
}

Test(nccl, two_ranks_cannot_share_a_device) {
    member members[RANKS];
    join_all(members, RANKS - 1);
    REFUSED(settle(members, 1), ncclInvalidUsage, "ranks 0 and 2 share a GPU");
    abort_all(members);
}

Test(nccl, calls_that_do_not_match_are_a_fault) {
    member members[RANKS];
    join_all(members, RANKS);
    MUST(settle(members, RANKS));
    REFUSED(ncclSend(NULL, 1, ncclInt8, RANKS, members->comm, NULL), ncclInvalidArgument,
            "bad argument");
    for (int rank = 0; rank < RANKS; rank++) issue(&members[rank], rank == 1 ? GATHER : SUM);
    REFUSED(issue(members, SUM), ncclInvalidArgument, "still in progress");
    MUST(settle(members, RANKS));
    cuStreamQuery(members[1].stream);
    REFUSED(cuStreamSynchronize(members[0].stream), CUDA_ERROR_LAUNCH_FAILED, "disagree");
    ncclSend(NULL, 1, ncclInt8, 1, members[2].comm, members[0].stream);
    cr_assert_eq(settle(members + 2, 1), ncclUnhandledCudaError);
    abort_all(members);
}

Test(nccl, a_call_is_in_progress_until_its_peers_connect) {
    member members[RANKS];
    join_all(members, RANKS);
    MUST(settle(members, RANKS));
    issue(members, SUM);
    cr_assert_eq(settle(members, RANKS), ncclInProgress);
    abort_all(members);
}

Test(nccl, a_send_without_its_receive_and_a_lone_destroy_are_hangs) {
    setenv("STANDIN_TIMEOUT", "0", 1);
    member members[RANKS];
    join_all(members, RANKS);
    MUST(settle(members, RANKS));
    for (member *m = members; m < members + 2; m++)
        ncclSend((void *)m->from, 1, ncclInt8, 1 - m->rank, m->comm, m->stream);
    MUST(settle(members, 2));
    REFUSED(cuStreamSynchronize(members[0].stream), CUDA_ERROR_LAUNCH_TIMEOUT, "no peer came");
    REFUSED(ncclCommDestroy(members[2].comm), ncclSystemError, "keeps its communicator");
    members[2].comm = NULL;
    abort_all(members);
}
