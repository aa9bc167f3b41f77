const QUOTED = String.raw`"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'`;

/** Matches `$${`, which is literal text, or one whole `${…}`, whose braces may nest once. */
export const EXPRESSION = new RegExp(
  String.raw`\$\$\{|\$\{(?:${QUOTED}|\{(?:${QUOTED}|[^{}"'])*\}|[^{}"'])*\}`,
  "g",
);

const STEP_REFERENCE = new RegExp(
  String.raw`(?<![\w.])steps(?:\.(\w+)|\[\s*["'](\w+)["']\s*\])|${QUOTED}`,
  "g",
);

/**
 * Points the references in a setting's text at other steps, leaving plain text and quoted text alone.
 * A condition may be an expression with no `${…}` around it.
 */
export function redirectReferences(
  text: string,
  slugs: ReadonlyMap<string, string>,
  isCondition = false,
): string {
  const redirect = (expression: string) =>
    expression.replace(STEP_REFERENCE, (match, dotted?: string, bracketed?: string) => {
      const slug = slugs.get(dotted ?? bracketed ?? "");
      return slug ? `steps.${slug}` : match;
    });
  return isCondition && !text.includes("${") ? redirect(text) : text.replace(EXPRESSION, redirect);
}

/** Adds a key to a reference, in brackets where a dot would not do. */
export function childReference(parent: string, key: string | number): string {
  if (typeof key === "number" || /^[A-Za-z_]\w*$/.test(key)) return `${parent}.${key}`;
  return `${parent}['${key.replace(/[\\']/g, "\\$&")}']`;
}
