import { Menu } from "@mantine/core";
import { IconDots, IconPower } from "@tabler/icons-react";
import { useShallow } from "zustand/react/shallow";
import { removeSteps, setStepKey, setWorkflowKey } from "../draft/edits";
import { IconButton } from "../ui/marks";
import { duplicate } from "./commands";
import { useDraft, useEditor } from "./state";

export function StepButtons({ slug }: { slug: string }) {
  const editor = useEditor();
  const step = useDraft(
    useShallow(({ workflow }) => {
      const found = workflow.steps.get(slug);
      return found && { type: found.type, disabled: found.disabled, parent: found.parent };
    }),
  );
  const handlesErrors = useDraft(({ workflow }) => workflow.raw.on_error === slug);
  if (!step || editor.readOnly) return null;
  const role = editor.catalog.types.get(step.type)?.role;
  const canSwitch = role === "action" || step.disabled;
  const switchLabel = step.disabled ? "Enable step" : "Disable step";
  const toggle = () => editor.edit(setStepKey(slug, "disabled", step.disabled ? undefined : true));
  return (
    <>
      {canSwitch && <IconButton label={switchLabel} icon={IconPower} onClick={toggle} />}
      <Menu>
        <Menu.Target>
          <IconButton label="More for this step" icon={IconDots} />
        </Menu.Target>
        <Menu.Dropdown>
          {canSwitch && <Menu.Item onClick={toggle}>{switchLabel}</Menu.Item>}
          <Menu.Item onClick={() => duplicate(editor, [slug])}>Duplicate step</Menu.Item>
          {role !== "trigger" && step.parent === undefined && (
            <Menu.Item
              onClick={() => editor.edit(setWorkflowKey("on_error", handlesErrors ? undefined : slug))}
            >
              {handlesErrors ? "Stop sending failures here" : "Send unrouted failures here"}
            </Menu.Item>
          )}
          <Menu.Item c="var(--red)" onClick={() => editor.edit(removeSteps([slug]))}>
            Delete step
          </Menu.Item>
        </Menu.Dropdown>
      </Menu>
    </>
  );
}
