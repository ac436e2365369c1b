/* Spectral decompositions in a GPU's program: small ones in a kernel, and the rest on the host. */
#include "tests/cuda/fixture.h"
#include "tests/runtime/spectral_cases.h"

Test(spectral, small_ones_need_no_lapack) {
    hide_lapack();
    wf_context *context = GPUS(NULL);
    assert_eigh(context, NULL, (batch_type){WF_F32, 70, 3, 3}); /* more than one block */
    assert_eigh(context, NULL, (batch_type){WF_C128, MATRIX_KINDS, 4, 4});
    assert_svd(context, NULL, (batch_type){WF_F64, MATRIX_KINDS, 5, 3}, true);
    assert_svd(context, NULL, (batch_type){WF_C64, MATRIX_KINDS, 2, 4}, false);
    assert_eigh(context, NULL, (batch_type){WF_F64, 1, 12, 12});
    wf_context_release(context);
}

Test(spectral, the_rest_go_to_lapack_from_one_gpu_or_several) {
    require_lapack();
    wf_context *context = GPUS(NULL);
    wf_mesh *mesh = must_exist(wf_mesh_get(context, "x=4", 0, NULL));
    assert_eigh(context, NULL, (batch_type){WF_C64, 2, 20, 20});
    assert_svd(context, mesh, (batch_type){WF_F32, 6, 14, 20}, false);
    assert_eigh(context, mesh, (batch_type){WF_F32, MATRIX_KINDS, 3, 3});
    assert_lapack_decompositions(context, NULL, WF_F32);
    wf_context_release(context);
}
