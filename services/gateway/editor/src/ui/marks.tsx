import { ActionIcon, type ActionIconProps, type ElementProps, Tooltip } from "@mantine/core";
import { type Icon, IconAlertTriangle, IconCircleCheck, IconInfoCircle } from "@tabler/icons-react";
import type { ReactNode } from "react";

export type Tone = "iris" | "green" | "amber" | "red" | "blue" | "teal" | "pink" | "grey";

export function Pill({ tone = "grey", children }: { tone?: Tone; children: ReactNode }) {
  return (
    <span className="pill" data-tone={tone}>
      {children}
    </span>
  );
}

export function Tile({ icon: Glyph, tone, size = 32 }: { icon: Icon; tone: Tone; size?: number }) {
  return (
    <span className="tile" data-tone={tone} style={{ width: size, height: size }}>
      <Glyph size={Math.round(size * 0.58)} stroke={1.8} aria-hidden />
    </span>
  );
}

export function Notice({ tone, action, children }: { tone: Tone; action?: ReactNode; children: ReactNode }) {
  const Glyph =
    tone === "red" || tone === "amber"
      ? IconAlertTriangle
      : tone === "green"
        ? IconCircleCheck
        : IconInfoCircle;
  return (
    <div className="notice" data-tone={tone} role={tone === "red" ? "alert" : "status"}>
      <Glyph size={16} aria-hidden />
      <div>{children}</div>
      {action}
    </div>
  );
}

type IconButtonProps = { label: string; icon: Icon } & ActionIconProps &
  ElementProps<"button", keyof ActionIconProps>;

export function IconButton({ label, icon: Glyph, ...rest }: IconButtonProps) {
  return (
    <Tooltip label={label}>
      <ActionIcon
        variant="subtle"
        color="gray"
        c="dimmed"
        bg={rest.disabled ? "none" : undefined}
        opacity={rest.disabled ? 0.4 : 1}
        aria-label={label}
        {...rest}
      >
        <Glyph size={17} stroke={1.8} aria-hidden />
      </ActionIcon>
    </Tooltip>
  );
}
