import { isInteger, parse, stringify } from "lossless-json";

/** Users' data. Whole numbers too long for a double are bigints, so they keep every digit. */
export type Json = null | boolean | number | bigint | string | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json | undefined };

export function isObject(value: unknown): value is JsonObject {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function asObject(value: unknown): JsonObject {
  return isObject(value) ? value : {};
}

function parseNumber(digits: string): number | bigint {
  return isInteger(digits) && !Number.isSafeInteger(Number(digits)) ? BigInt(digits) : Number(digits);
}

export function parseJson(text: string): Json {
  return parse(text, null, parseNumber) as Json;
}

/** Reads a `*_json` field of the API, which is empty when there is no value. */
export function readJson(text: string | undefined): Json | undefined {
  return text ? parseJson(text) : undefined;
}

export function writeJson(value: Json | undefined, indent?: number): string {
  return stringify(value, undefined, indent) ?? "";
}

export function sameJson(a: Json | undefined, b: Json | undefined): boolean {
  return a === b || writeJson(a) === writeJson(b);
}

/** What a typed text means where any value is allowed: JSON if it reads as JSON, otherwise the text. */
export function fromTyped(text: string): Json {
  try {
    const value = parseJson(text);
    // A version such as 1.10 would lose its zero as a number.
    return typeof value === "number" && String(value) !== text.trim() ? text : value;
  } catch {
    return text;
  }
}

export function toTyped(value: Json | undefined): string {
  return typeof value === "string" && fromTyped(value) === value ? value : writeJson(value, 2);
}

/** Text as it is, and anything else as JSON on one line. */
export function toText(value: Json | undefined): string {
  return typeof value === "string" ? value : writeJson(value);
}
