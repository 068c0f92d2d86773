// A plugin that uses only the printed contract: it shifts each letter of the key column CODE by SHIFT.

#include <stdlib.h>

#include "row_plugin.h"

static uint32_t column;

void exports_orefine_plugin_lifecycle_describe(exports_orefine_plugin_lifecycle_own_manifest_t manifest) {
    row_plugin_string_t version;
    row_plugin_string_set(&version, VERSION);
    orefine_plugin_startup_method_manifest_set_version(orefine_plugin_startup_borrow_manifest(manifest), &version);
    orefine_plugin_startup_manifest_drop_own(manifest);
}

bool exports_orefine_plugin_lifecycle_configure(exports_orefine_plugin_lifecycle_own_setup_t setup,
                                                exports_orefine_plugin_lifecycle_failure_t *failure) {
    (void)failure;
    orefine_plugin_startup_setup_drop_own(setup);
    return true;
}

bool exports_orefine_plugin_rows_plan(uint32_t id, exports_orefine_plugin_rows_own_table_t table,
                                      exports_orefine_plugin_rows_own_row_plan_t own_plan,
                                      exports_orefine_plugin_rows_failure_t *failure) {
    (void)id, (void)failure;
    row_plugin_string_t name;
    row_plugin_list_u32_t found;
    row_plugin_string_set(&name, "CODE");
    orefine_plugin_schema_method_table_select(orefine_plugin_schema_borrow_table(table), &name, &found);
    column = found.ptr[0];
    row_plugin_list_u32_free(&found);

    orefine_plugin_row_host_borrow_row_plan_t plan = orefine_plugin_row_host_borrow_row_plan(own_plan);
    orefine_plugin_row_host_method_row_plan_read(plan, column);
    orefine_plugin_row_host_method_row_plan_replace(plan, column, NULL, false);
    orefine_plugin_row_host_method_row_plan_keeps_distinct(plan, column);
    orefine_plugin_row_host_row_plan_drop_own(own_plan);
    orefine_plugin_schema_table_drop_own(table);
    return true;
}

bool exports_orefine_plugin_rows_transform(uint32_t id, exports_orefine_plugin_rows_own_changes_t own_changes,
                                           exports_orefine_plugin_rows_failure_t *failure) {
    (void)id, (void)failure;
    orefine_plugin_row_host_borrow_changes_t changes = orefine_plugin_row_host_borrow_changes(own_changes);
    orefine_plugin_row_host_cells_t cells;
    orefine_plugin_row_host_method_changes_cells(changes, column, &cells);
    row_plugin_list_u8_t text = cells.values.val.heap.bytes;
    for (uint8_t *letter = text.ptr; letter < text.ptr + text.len; letter++) {
        if (*letter >= 'a' && *letter <= 'z') {
            *letter = 'a' + (*letter - 'a' + SHIFT) % 26;
        }
    }
    orefine_plugin_row_host_method_changes_set_cells(changes, column, &cells);
    orefine_plugin_row_host_cells_free(&cells);
    orefine_plugin_row_host_changes_drop_own(own_changes);
    return true;
}
