/* Cutting a round of merges by its result. */
#include "codegen/element/merge_path.h"

#include "codegen/math/numbers.h"

merge_piece merge_piece_at(k_value *start, int64_t length, k_value *run) {
    k_value *row_length = k_index(start->owner, length);
    k_value *column = k_binary(K_REM, start, row_length);
    k_value *row_end = k_add(k_sub(start, column), row_length);
    merge_piece piece = {.before = k_and(column, plus(times(run, 2), -1))};
    piece.left.first = k_sub(start, piece.before);
    piece.left.end = k_min(k_add(piece.left.first, run), row_end);
    piece.right = (sorted_run){piece.left.end, k_min(k_add(piece.left.end, run), row_end)};
    return piece;
}

k_value *taken_from_left(merge_piece piece, item_order *precedes, const void *user) {
    enum { TYPICAL_STEPS = 64 }; /* allowing for the wait at each */
    sorted_run left = piece.left, right = piece.right;
    k_value *count = piece.before;
    k_value *fewest = k_variable(at_least(k_sub(count, k_sub(right.end, right.first)), 0), 1);
    k_value *most = k_variable(k_min(count, k_sub(left.end, left.first)), 1);
    k_loop_about(count->owner, TYPICAL_STEPS);
    k_value *low = k_get(fewest);
    k_value *high = k_get(most);
    k_leave_unless(k_compare(IR_LT, low, high));
    k_value *middle = shifted_right(k_add(low, high), 1);
    k_value *rival = k_add(right.first, k_sub(count, plus(middle, 1)));
    k_value *is_left_out = precedes(user, rival, k_add(left.first, middle));
    k_set(fewest, k_select(is_left_out, low, plus(middle, 1)));
    k_set(most, k_select(is_left_out, middle, high));
    k_end(count->owner);
    return k_get(fewest);
}
