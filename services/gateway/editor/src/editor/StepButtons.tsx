import { Menu } from "@mantine/core";
import { IconDots, IconPower } from "@tabler/icons-react";
import { removeSteps, setWorkflowKey } from "../draft/edits";
import { IconButton } from "../ui/marks";
import { duplicate, toggleDisabled } from "./commands";
import { useEditor, useWorkflow } from "./state";

export function StepButtons({ slug }: { slug: string }) {
  const editor = useEditor();
  const workflow = useWorkflow();
  const step = workflow.steps.get(slug);
  if (!step || editor.readOnly) return null;
  const role = editor.catalog.types.get(step.type)?.role;
  const canSwitch = role === "action" || step.disabled;
  const switchLabel = step.disabled ? "Enable step" : "Disable step";
  const handlesErrors = workflow.raw.on_error === slug;
  return (
    <>
      {canSwitch && (
        <IconButton label={switchLabel} icon={IconPower} onClick={() => toggleDisabled(editor, step)} />
      )}
      <Menu>
        <Menu.Target>
          <IconButton label="More for this step" icon={IconDots} />
        </Menu.Target>
        <Menu.Dropdown>
          {canSwitch && <Menu.Item onClick={() => toggleDisabled(editor, step)}>{switchLabel}</Menu.Item>}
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
