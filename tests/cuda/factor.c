/* Factorisations and solves on a GPU. */
#include "tests/cuda/fixture.h"
#include "tests/runtime/factor_cases.h"

Test(factor, small_matrices_have_small_residuals) {
    wf_context *context = GPUS(NULL);
    assert_all_factors(context, NULL, WF_F32, MATRIX_KINDS, 3);
    assert_lu(context, NULL, (batch_type){WF_C64, MATRIX_KINDS, 2, 4});
    assert_qr(context, NULL, (batch_type){WF_C128, MATRIX_KINDS, 4, 2}, true);
    wf_context_release(context);
}

Test(factor, teams_of_every_size_have_small_residuals) {
    wf_context *context = GPUS(NULL);
    assert_solve(context, NULL, (batch_type){WF_F32, 131, 2, 1});
    assert_lu(context, NULL, (batch_type){WF_F64, MATRIX_KINDS, 37, 9});
    assert_qr(context, NULL, (batch_type){WF_F32, MATRIX_KINDS, 7, 41}, false);
    assert_cholesky(context, NULL, (batch_type){WF_C64, MATRIX_KINDS, 17, 1});
    assert_triangular_solve(context, NULL, (batch_type){WF_C128, 3, 6, 35}, WF_TRANSPOSED);
    wf_context_release(context);
}

Test(factor, a_batch_is_factored_on_several_gpus) {
    wf_context *context = GPUS(NULL);
    wf_mesh *mesh = must_exist(wf_mesh_get(context, "x=4", 0, NULL));
    assert_solve(context, mesh, (batch_type){WF_F64, 6, 10, 2});
    wf_context_release(context);
}
