import { Button, Group, Modal, Stack, Text } from "@mantine/core";
import { modals } from "@mantine/modals";
import { notifications } from "@mantine/notifications";
import { useMutation } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { explain } from "./Loaded";
import { Notice } from "./marks";

export function tell(message: string): void {
  notifications.show({ message, color: "teal", role: "status" });
}

export function complain(error: unknown): void {
  notifications.show({ message: explain(error), color: "red", autoClose: 9000 });
}

/** Asks before something that cannot be taken back. `action` is both the title and the button. */
export function confirmThen(action: string, question: string, onConfirm: () => void): void {
  modals.openConfirmModal({
    title: action,
    children: <Text size="sm">{question}</Text>,
    labels: { confirm: action, cancel: "Back" },
    confirmProps: { color: "red" },
    onConfirm,
  });
}

interface FormDialogProps {
  title: string;
  submit?: string;
  size?: string;
  /** The dialog closes when this resolves, and shows its error, keeping what was typed, when it does not. */
  onSubmit(): Promise<unknown>;
  onClose(): void;
  children: ReactNode;
}

export function FormDialog({ title, submit = "Save", size, onSubmit, onClose, children }: FormDialogProps) {
  const sending = useMutation({ mutationFn: onSubmit, onSuccess: onClose, meta: { showsOwnError: true } });
  return (
    <Modal opened title={title} size={size} onClose={onClose} closeOnClickOutside={false}>
      <Stack
        component="form"
        onSubmit={(event) => {
          event.preventDefault();
          event.stopPropagation();
          sending.mutate();
        }}
      >
        {children}
        {sending.error && <Notice tone="red">{explain(sending.error)}</Notice>}
        <Group justify="flex-end" gap="xs">
          <Button variant="default" onClick={onClose}>
            Cancel
          </Button>
          <Button type="submit" loading={sending.isPending}>
            {submit}
          </Button>
        </Group>
      </Stack>
    </Modal>
  );
}
