import { api } from "../api/client";
import {
  addStep,
  connect,
  copySteps,
  type Edit,
  INSIDE,
  inTurn,
  pasteSteps,
  setStepKey,
} from "../draft/edits";
import { freeSlug, holdsSteps, type Step } from "../draft/workflow";
import { outcomesOf } from "../steps/catalog";
import type { Editor, Opening } from "./state";

/** The port of a step that a new one should follow: the first that leads nowhere yet. */
export function freePort({ catalog }: Editor, step: Step | undefined): Opening["from"] {
  if (!step) return undefined;
  if (holdsSteps(step.type) && step.first.length === 0) return { slug: step.slug, outcome: INSIDE };
  const outcomes = outcomesOf(catalog, step);
  const outcome = outcomes.find((name) => !(name in step.routes)) ?? outcomes[0];
  return outcome === undefined ? undefined : { slug: step.slug, outcome };
}

/** Adds a step and selects it. Put on a route that is in use, it goes between the two steps. */
export function add(
  editor: Editor,
  type: string,
  from: Opening["from"],
  place?: { parent: string | undefined; edit(slug: string): Edit },
): void {
  const { workflow } = editor.draft.getState();
  const declared = editor.catalog.types.get(type);
  const slug = freeSlug(type.split(".").at(-1) as string, workflow.steps);
  const before = declared?.role === "trigger" ? undefined : workflow.steps.get(from?.slug ?? "");
  const parent = from?.outcome === INSIDE ? before?.slug : place ? place.parent : before?.parent;
  const edits = [addStep(slug, type, declared?.role === "trigger" ? undefined : parent)];
  if (before && from) {
    const [after, outcome] = [before.routes[from.outcome], declared?.outcomes[0]];
    edits.push(connect(before.slug, from.outcome, slug));
    if (after && outcome) edits.push(connect(slug, outcome, after));
  }
  const holder = workflow.steps.get(parent ?? "");
  if (holder?.first.length === 0 && declared?.role !== "trigger")
    edits.push(connect(holder.slug, INSIDE, slug));
  if (place && place.parent === parent) edits.push(place.edit(slug));
  editor.edit(inTurn(...edits));
  editor.select([slug]);
  if (!place) editor.desk.setState({ revealed: { step: slug } });
}

export function copy(editor: Editor, slugs: string[]): string {
  return copySteps(editor.draft.getState().source, slugs);
}

/** Pastes beside the selected step, so inside its loop if it is in one. */
export function paste(editor: Editor, text: string): void {
  const { workflow } = editor.draft.getState();
  const pasted = pasteSteps(
    text,
    workflow,
    workflow.steps.get(editor.desk.getState().selected[0] ?? "")?.parent,
  );
  if (!pasted) return;
  editor.edit(pasted.edit);
  editor.select(pasted.slugs);
  editor.desk.setState({ revealed: { step: pasted.slugs[0] } });
}

export function duplicate(editor: Editor, slugs: string[]): void {
  if (slugs.length > 0) paste(editor, copy(editor, slugs));
}

/** The server renames, because only its parser knows every place where a reference can stand. */
export async function rename(editor: Editor, slug: string, to: string): Promise<void> {
  for (;;) {
    const { source, setSource } = editor.draft.getState();
    const renamed = await api.workflows.editDraft({
      source,
      step: slug,
      edit: { case: "renameTo", value: to },
    });
    // Something was typed while the answer was on its way, and must not be lost.
    if (editor.draft.getState().source !== source) continue;
    setSource(renamed.source);
    editor.desk.setState(({ selected, secrets: { [slug]: secret, ...secrets } }) => ({
      selected: selected.map((one) => (one === slug ? to : one)),
      secrets: secret ? { ...secrets, [to]: secret } : secrets,
    }));
    return;
  }
}

/** Stores a generated webhook secret: in the step's credential, or in a new one that the step then names. */
export async function storeSecret(editor: Editor, slug: string): Promise<void> {
  const pending = editor.desk.getState().secrets[slug];
  const stepNow = () => editor.draft.getState().workflow.steps.get(slug);
  const named = stepNow()?.settings.credential;
  if (pending && stepNow()) {
    const taken = new Set((await api.credentials.listCredentials({})).credentials.map(({ id }) => id));
    const id = typeof named === "string" ? named : freeSlug(`${editor.id}_${slug}`, taken);
    const valuesJson = JSON.stringify({ secret: pending.secret });
    await api.credentials.setCredential({
      id,
      kind: "webhook_secret",
      valuesJson,
      keepOldSeconds: pending.keepOldSeconds,
    });
    editor.edit(setStepKey(slug, "with", { ...stepNow()?.settings, auth: undefined, credential: id }));
  }
  editor.desk.setState(({ secrets: { [slug]: _stored, ...secrets } }) => ({ secrets }));
}
