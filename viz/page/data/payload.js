// Reads the data elements of the page, which may still be on their way through the parser.

import { inflate } from "./unpack.js";

const POLL_MS = 8;

/** @param {string} id */
export async function readElement(id) {
  return inflate(await readText(id));
}

/** @param {string} id @returns {Promise<string>} */
export async function readText(id) {
  for (;;) {
    const element = document.getElementById(`data-${id}`);
    // Until something follows an element, the parser may have only part of its text.
    if (element?.nextSibling) return element.textContent ?? "";
    if (document.readyState !== "loading") {
      throw new Error("This file is cut short. Copy it again, or run mpitrace merge again.");
    }
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
}

/** @param {string} id */
export async function readDocument(id) {
  return JSON.parse(new TextDecoder().decode(await readElement(id)));
}

/** @type {Promise<Code> | undefined} */
let code;

/** The call paths, which are read when they are first needed. */
export function readCode() {
  code ??= readDocument("code");
  return code;
}
