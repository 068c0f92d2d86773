import { INT64, definePlugin, setting } from "orefine-sdk";

/** Replaces a LOB by a record that says how many lines it has. */
export default definePlugin({
  config: { column: setting.text("The LOB column whose lines are counted") },
  lobColumns: (config, table) => table.select(config.column),

  lobs(_config, column) {
    const lines = column.field("LINES", INT64, { nullable: false });
    return {
      lob(value) {
        // The content streams from the host, so it may be larger than the plugin's memory.
        let count = 0;
        for (const text of value.content.textChunks()) count += text.split("\n").length - 1;
        value.set(lines, BigInt(count));
      },
    };
  },
});
