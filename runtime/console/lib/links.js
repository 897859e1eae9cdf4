// The console's own addresses. Every link is one of these, so no name can become a URL of its own.

import { path } from "./api.js";

export const links = {
  overview: "#/",
  connectors: "#/connectors",
  newConnector: "#/new",
  contracts: "#/contracts",
  topics: "#/topics",
  allLetters: "#/dead-letters",
  workers: "#/workers",
  connector: (/** @type {string} */ name) => path`#/connectors/${name}`,
  options: (/** @type {string} */ name) => path`#/options/${name}`,
  contract: (/** @type {string} */ name) => path`#/contracts/${name}`,
  topic: (/** @type {string} */ name) => path`#/topics/${name}`,
  letters: (/** @type {string} */ name) => path`#/dead-letters/${name}`,
};
