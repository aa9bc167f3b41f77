import { type Document, isCollection, isMap, isNode, isScalar, isSeq, type Node, visit } from "yaml";
import { asObject, isObject, type Json, sameJson } from "../api/json";
import { parseSource } from "./workflow";

export type Path = readonly (string | number)[];

export function writeSource(document: Document): string {
  return document.toString({ lineWidth: 0, flowCollectionPadding: false });
}

/** Opens a file for an edit. JSON becomes YAML, and aliases are written out so that an edit changes one place. */
export function openForEdit(source: string): Document {
  const document = parseSource(source);
  const wasJson = isMap(document.contents) && document.contents.flow;
  visit(document, {
    Alias(_key, alias) {
      const copy = alias.resolve(document)?.clone() as Node | undefined;
      if (copy) visit(copy, { Value: (_at, node) => void delete node.anchor });
      return copy;
    },
    Value(_key, node) {
      if (wasJson && isCollection(node)) node.flow = false;
      if (wasJson && isScalar(node)) node.type = undefined;
    },
  });
  return document;
}

/** The node at a path, made a mapping if it was missing or something else. */
export function mapAt(document: Document, path: Path) {
  if (!isMap(document.contents)) document.contents = document.createNode({});
  path.forEach((_key, index) => {
    const prefix = path.slice(0, index + 1);
    const node = document.getIn(prefix, true);
    if (!isCollection(node)) document.setIn(prefix, document.createNode({}));
    else if (node.items.length === 0) node.flow = false;
  });
  const map = document.getIn(path, true);
  if (!isMap(map)) throw new Error(`${path.join(".")} should be a mapping. Correct it in the YAML view.`);
  return map;
}

/** Writes only what differs from `before`, so comments and spelling survive on everything else. */
export function patch(
  document: Document,
  path: Path,
  before: Json | undefined,
  after: Json | undefined,
): void {
  if (sameJson(before, after)) return;
  const node = document.getIn(path, true);
  if (after === undefined) {
    if (node !== undefined) document.deleteIn(path);
  } else if (isObject(after) && isMap(node)) {
    const old = asObject(before);
    if (node.items.length === 0) node.flow = false;
    for (const key of new Set([...Object.keys(old), ...Object.keys(after)])) {
      // A key such as 404 is a number in the file and text here.
      const spelled = node.items
        .map((pair) => pair.key)
        .find((name) => isScalar(name) && String(name.value) === key);
      if (isScalar(spelled)) spelled.value = key;
      patch(document, [...path, key], old[key], after[key]);
    }
  } else if (Array.isArray(after) && Array.isArray(before) && isSeq(node) && before.length === after.length) {
    for (const [index, item] of after.entries()) patch(document, [...path, index], before[index], item);
  } else {
    const fresh = document.createNode(after, {
      flow: isSeq(node) && node.flow,
      aliasDuplicateObjects: false,
    });
    if (isNode(node)) Object.assign(fresh, { comment: node.comment, commentBefore: node.commentBefore });
    if (typeof path.at(-1) === "string") mapAt(document, path.slice(0, -1));
    document.setIn(path, fresh);
  }
}

/** The same workflow under another id, and not enabled. */
export function underNewId(source: string, id: string): string {
  const document = parseSource(source);
  document.set("id", id);
  document.delete("enabled");
  return writeSource(document);
}
