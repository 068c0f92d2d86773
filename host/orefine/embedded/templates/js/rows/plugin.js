import { TEXT, definePlugin, setting } from "orefine-sdk";

export default definePlugin({
  config: { column: setting.text("The column to put in lower case") },

  rows(config, table) {
    const column = table.rewrite(config.column, TEXT);
    return {
      row(row) {
        row.map(column, (text) => text.toLowerCase()); // The before image, the after image and the key alike.
      },
    };
  },
});
