// Uses each part of the JavaScript SDK. `plugin.py` does the same, and must give the same output.

import * as sdk from "orefine-sdk";

/** @type {(numbers: string[], table: sdk.Plan) => sdk.RowTransform} */
function echo(numbers, table) {
  const added = numbers.map((_, index) => table.add(`N${index}`, sdk.NUMBER));
  const columns = table.columns
    .filter((column) => !table.key.includes(column) && column.type.kind !== "nested")
    .map((column) => table.rewrite(column));
  return {
    batch(rows) {
      for (const row of rows) for (const column of columns) row.map(column, (value) => value);
      for (const row of rows) added.forEach((column, index) => row.fill(column, numbers[index]));
    },
  };
}

/** @type {(table: sdk.Plan) => sdk.RowTransform} */
function reshape(table) {
  const id = table.read("ID", sdk.NUMBER);
  const price = table.rewrite("PRICE", sdk.NUMBER);
  const name = table.read("NAME", sdk.TEXT);
  const length = table.replace(name, sdk.INT32);
  const made = table.rewrite("MADE", sdk.DATE);
  const part = table.add("PART", sdk.INT32, { nullable: false });
  const origin = table.add("ORIGIN", sdk.RECORD);
  const scn = table.add("SCN", sdk.INT64, { parent: origin });
  const isNew = table.add("IS_NEW", sdk.BOOLEAN, { parent: origin });
  const header = table.addHeader("operation");
  table.rename("CODE", "TAG");
  table.remove("WEIGHT");
  table.setKey([id, part]);
  table.routes();

  /** @type {(row: sdk.Row, number: number) => void} */
  function write(row, number) {
    row.map(price, (digits) => `${digits}e2`);
    row.map(made, (time) => sdk.Moment.fromDate(new Date(time.toDate().getTime() + 86_400_000)));
    row.derive(name, length, (text) => new TextEncoder().encode(text).length);
    row.fill(part, number);
    row.fill(origin, true);
    row.fill(scn, row.scn);
    row.fill(isNew, !row.before);
  }

  return {
    row(row) {
      if (row.operation === "delete") {
        row.discard();
        return;
      }
      write(row, 1);
      row.setHeader(header, row.operation);
      if (row.operation === "update") {
        row.routeBetween("old", "new");
      } else if (row.after?.get(name)) {
        const copy = row.addChange("insert");
        copy.route("copies");
        write(copy, 2);
      }
    },
  };
}

/** @type {(table: sdk.Plan) => sdk.RowTransform} */
function rememberKinds(table) {
  const [kinds, id, name] = [new sdk.StateMap("kinds", table.identity), table.read("ID"), table.read("NAME")];
  table.flow("other-rows", [name], "same");
  return {
    row(row) {
      if (row.after) kinds.put(row, sdk.pack([row.after.cell(id)]), sdk.pack([row.after.cell(name), row.time]));
      else if (row.operation === "truncate") kinds.clear(row);
    },
  };
}

/**
 * Adds each thing's kind, and keeps a table of the names that it has had.
 * @type {(table: sdk.Plan) => sdk.RowTransform}
 */
function rememberThings(table) {
  const [parent] = table.watched;
  const [kinds, names] = [new sdk.StateMap("kinds", parent.identity), new sdk.StateMap("names")];
  const [id, kind, name] = ["ID", "KIND", "NAME"].map((column) => table.read(column));
  const [kindName, output] = [table.add("KIND_NAME", parent.columns[1].type), table.addOutput("NAMES")];
  table.flow(output.addKey("ID", id.type), [id], "same");
  table.flow(output.addKey("NAME", name.type), [name], { part: "all" });
  table.flow(kindName, []);
  table.flow("verdict", []);
  table.remember();
  return {
    batch(rows) {
      const keys = rows.map((row) => sdk.pack([row.images.at(-1)?.cell(kind)]));
      for (const [index, found] of kinds.getMany(rows[0], keys).entries()) {
        const row = rows[index];
        const [ID, NAME] = [id, name].map((column) => row.images.at(-1)?.cell(column));
        const [thing, child] = [sdk.pack([ID]), sdk.pack([NAME])];
        row.fill(kindName, found ? sdk.unpack(found)[0] : null);
        if (row.hasUnknownWrite) row.needValues();
        if (!row.after) {
          for (const { child } of names.children(row, thing)) {
            names.delete(row, thing, { child });
            row.emit(output, "delete", { before: { ID, NAME: sdk.unpack(child)[0] } });
          }
        } else if (!names.get(row, thing, { child })) {
          names.put(row, thing, "", { child });
          row.emit(output, "insert", { after: { ID, NAME } });
        }
      }
    },
  };
}

/** @type {(mode: string, table: sdk.Plan) => sdk.RowTransform} */
function mistakes(mode, table) {
  const name = table.rewrite("NAME");
  return {
    // @ts-expect-error The declarations refuse a transform that returns something.
    row(row) {
      sdk.log.warn(`about to ${mode}`);
      if (mode === "throw") throw new RangeError("thrown on purpose");
      if (mode === "mistype") row.fill(name, 5); // mistyped on purpose
      if (mode === "random")
        row.fill(
          name,
          `${Math.random()} ${crypto.getRandomValues(new Uint8Array(8))} ${Math.floor(Date.now() / 1000)}`,
        );
      if (mode === "forget") row.after?.set(name, "hidden");
      return mode === "return" ? false : undefined;
    },
  };
}

/** @type {(column: sdk.LobPlan) => sdk.LobTransform} */
function shout(column) {
  column.rewrite(sdk.CLOB);
  return {
    lob(value) {
      const writer = new sdk.LobWriter();
      for (const text of value.content.textChunks()) writer.write(text.toUpperCase());
      value.setLob(writer.finish());
    },
  };
}

/** @type {(column: sdk.LobPlan) => sdk.LobTransform} */
function offload(column) {
  const id = column.read("ID", sdk.NUMBER);
  const url = column.field("URL", sdk.TEXT);
  const tail = column.field("TAIL", sdk.RAW);
  return {
    lob(value) {
      const digest = Array.from(value.content.sha256().slice(0, 4), (byte) => byte.toString(16).padStart(2, "0"));
      value.set(url, sdk.store.put(`${value.get(id)}/${digest.join("")}`, value.content));
      value.set(tail, value.content.read(value.content.size - 2, 100));
    },
  };
}

export default sdk.definePlugin({
  config: {
    mode: sdk.setting.choice("What to do", [
      "echo",
      "reshape",
      "remember",
      "throw",
      "forget",
      "mistype",
      "return",
      "random",
    ]),
    shout: sdk.setting.texts("").default([]),
    offload: sdk.setting.texts("").default([]),
    numbers: sdk.setting.texts("").default([]),
  },
  start({ mode }, setup) {
    if (mode !== "remember") return;
    setup.keepState("1");
    setup.watch("SHOP.KINDS");
  },
  rows({ mode, numbers }, table) {
    if (mode === "remember") return table.isWatched ? rememberKinds(table) : rememberThings(table);
    return mode === "echo" ? echo(numbers, table) : mode === "reshape" ? reshape(table) : mistakes(mode, table);
  },
  lobs: (config, column) => (config.shout.includes(column.column.name) ? shout(column) : offload(column)),
  lobColumns: (config, table) => [...config.shout, ...config.offload].map((name) => table.find(name)),
  requestStore: "to offload",
});
