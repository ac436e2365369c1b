/* A text whose only shardings are `mhlo.sharding` attributes also runs on one device, where there
 * are too few for it. Programs have relied on that since the first release. */
#include "runtime/sharded/jit.h"

#include "ir/query.h"
#include "ir/rewrite.h"
#include "ir/text/text.h"

#include <string.h>

static bool has_only_attributes(const ir_module *module) {
    EACH (i, module->meshes)
        if (strcmp(module->meshes.at[i]->name, GSPMD_MESH_NAME) != 0) return false;
    EACH (i, module->main->nodes)
        if (ir_holds_class(module->main->nodes.at[i], CLASS_SHARDING) ||
            ir_holds_class(module->main->nodes.at[i], CLASS_COLLECTIVE))
            return false;
    return module->meshes.count && !module->partitions;
}

static void clear_shardings(const ir_region *region) {
    EACH (i, region->parameters) region->parameters.at[i]->sharding = NULL;
    EACH (i, region->nodes) {
        const ir_node *node = region->nodes.at[i];
        EACH (j, node->results) node->results.at[j]->sharding = NULL;
        for (int r = 0; r < node->region_count; r++) clear_shardings(node->regions[r]);
    }
}

ir_module *sharded_or_alone(ir_module *module, const signature *key) {
    if (key->mesh || !has_only_attributes(module)) return module;
    context_log(key->jit->context, LOG_SHARD, "%s is for %lld devices, and runs on one instead",
                module->name, (long long)module->meshes.at[0]->size);
    module = ir_rewrite(module, NULL, NULL);
    clear_shardings(module->main);
    EACH (i, module->main->parameters) module->arguments[i].sharding = NULL;
    EACH (i, module->main->results) module->results[i].sharding = NULL;
    module->meshes.count = 0;
    return module;
}
