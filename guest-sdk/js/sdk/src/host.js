// What the host does for a plugin: logs, requests and objects.

/** @import * as sdk from "orefine-sdk" */
/** @import * as wit from "orefine:plugin/types@1.1.0" */
import * as hostHttp from "orefine:plugin/http@1.1.0";
import * as hostStore from "orefine:plugin/store@1.1.0";
import * as system from "orefine:plugin/system@1.1.0";

import { Lob } from "./lob.js";
import { Failure, TryLater, exactDecoder, fromHost, toBytes } from "./values.js";

/** @param {system.Level} level */
const logAt = (level) => (/** @type {string} */ message) => system.log(level, String(message));

/** @type {typeof sdk.log} */
export const log = {
  error: logAt("error"),
  warn: logAt("warn"),
  info: logAt("info"),
  debug: logAt("debug"),
  trace: logAt("trace"),
};

/** @type {typeof sdk.store} */
export const store = {
  put: (name, content, contentType) => hostStore.put(name, Lob.of(content).handle, contentType),
};

/** @implements {sdk.Response} */
class Response {
  /** @param {hostHttp.Response} response */
  constructor({ status, headers, body }) {
    this.status = status;
    /** @type {[string, string][]} */
    this.headers = headers.map(({ name, value }) => [name, value]);
    this.body = fromHost(body);
  }

  /** @param {string} name */
  header(name) {
    return this.headers.find(([found]) => found.toLowerCase() === name.toLowerCase())?.[1];
  }

  text() {
    return exactDecoder().decode(this.body);
  }

  json() {
    return JSON.parse(this.text());
  }

  errorForStatus() {
    if (this.status >= 200 && this.status < 300) return this;
    const isTransient = this.status === 408 || this.status === 429 || this.status >= 500;
    throw new (isTransient ? TryLater : Failure)(`the server answered ${this.status}`);
  }
}

/** @type {typeof sdk.http} */
export const http = {
  send(method, url, { headers = {}, body = "" } = {}) {
    const fields = Object.entries(headers).map(([name, value]) => ({ name, value }));
    try {
      return new Response(hostHttp.send({ method, url, headers: fields, body: toBytes(body) }));
    } catch (error) {
      const failure = /** @type {{ payload?: wit.Failure }} */ (error).payload;
      throw failure ? new (failure.tag === "try-later" ? TryLater : Failure)(failure.val) : error;
    }
  },
  get: (url) => http.send("GET", url),
  postJson: (url, value) =>
    http.send("POST", url, { headers: { "content-type": "application/json" }, body: JSON.stringify(value) }),
};
