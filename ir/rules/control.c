/* The type rules of loops, branches, calls and effects. */
#include "ir/rules/rules.h"

void rule_identity(typing *check) {
    EACH (i, check->request->operands) typing_give(check, operand_type(check, i));
}

void rule_while_loop(typing *check) {
    rule_identity(check);
    const ir_region *condition = check->request->regions[0], *body = check->request->regions[1];
    int count = check->results.count;
    const ir_type *state = check->results.at, answer = scalar_type(WF_BOOL);
    typing_signature(check, "condition parameter", ir_parameters(condition), count, state);
    typing_signature(check, "condition result", condition->results, 1, &answer);
    typing_signature(check, "body parameter", ir_parameters(body), count, state);
    typing_signature(check, "body result", body->results, count, state);
}

void rule_branch(typing *check) {
    const ir_request *request = check->request;
    REQUIRE(check, ir_type_equal(operand_type(check, 0), scalar_type(WF_I32)),
            "the index must be a scalar i32");
    REQUIRE(check, request->region_count, "it needs a branch");
    EACH (i, request->regions[0]->results)
        typing_give(check, request->regions[0]->results.at[i]->type);
    for (int i = 0; i < request->region_count; i++) {
        typing_signature(check, "branch parameter", ir_parameters(request->regions[i]), 0, NULL);
        typing_signature(check, "branch result", request->regions[i]->results, check->results.count,
                         check->results.at);
    }
}

void rule_call(typing *check) {
    const ir_request *request = check->request;
    const char *data = request->data;
    REQUIRE(check, request->data_size > 2 && *data && !data[request->data_size - 1],
            "it needs the name of a function");
    for (int i = 0; i < request->type_count; i++)
        typing_give_shape(check, request->types[i].dtype, ir_shape(request->types[i]));
}

void rule_print(typing *check) {
    const char *format = check->request->data;
    int places = 0;
    for (size_t i = 1; i < check->request->data_size; i++)
        places += format[i - 1] == '{' && format[i] == '}';
    REQUIRE(check, places == check->request->operands.count,
            "its text has %d {} for its %d operands", places, check->request->operands.count);
}
