import { UnstyledButton } from "@mantine/core";
import { IconChevronDown } from "@tabler/icons-react";
import { type ReactNode, useState } from "react";
import { useDraft, useEditor } from "../editor/state";

interface Props {
  title: string;
  /** Makes it a part that opens and closes. Its content is drawn, and so fetched, only while it is open. */
  startsOpen?: boolean;
  /** Opens it, for a problem inside. */
  mustShow?: boolean;
  /** It changes the draft, so it is disabled for those who cannot. */
  edits?: boolean;
  untitled?: boolean;
  children: ReactNode;
}

export function Part({ title, startsOpen, mustShow, edits, untitled, children }: Props) {
  const [open, setOpen] = useState(startsOpen ?? true);
  if (mustShow && !open) setOpen(true);
  const { readOnly } = useEditor();
  const isBroken = useDraft((draft) => draft.syntaxError !== undefined);
  return (
    <section className="bench-part" aria-label={title}>
      {startsOpen === undefined ? (
        !untitled && <div className="eyebrow">{title}</div>
      ) : (
        <UnstyledButton className="bench-fold" aria-expanded={open} onClick={() => setOpen(!open)}>
          <span className="eyebrow">{title}</span>
          <IconChevronDown size={15} aria-hidden />
        </UnstyledButton>
      )}
      {open && (
        <fieldset className="bench-part" style={{ padding: 0 }} disabled={edits && (readOnly || isBroken)}>
          {children}
        </fieldset>
      )}
    </section>
  );
}
