import { type CSSVariablesResolver, createTheme } from "@mantine/core";

export const theme = createTheme({
  fontFamily: "'Inter Variable', system-ui, sans-serif",
  fontFamilyMonospace: "'JetBrains Mono Variable', ui-monospace, monospace",
  fontSizes: { xs: "0.75rem", sm: "0.84375rem", md: "0.9375rem" },
  headings: {
    fontWeight: "620",
    sizes: { h1: { fontSize: "1.375rem" }, h2: { fontSize: "1rem" }, h3: { fontSize: "0.875rem" } },
  },
  primaryColor: "iris",
  primaryShade: { light: 6, dark: 6 },
  defaultRadius: "md",
  cursorType: "pointer",
  respectReducedMotion: true,
  colors: {
    // biome-ignore format: a palette reads best as one row
    iris: ["#f1f1ff", "#e3e3fd", "#c9c9f8", "#aeadf3", "#9b99f0", "#6f6cdf", "#5753d0", "#4944ba", "#3d399f", "#302d80"],
    // biome-ignore format: a palette reads best as one row
    dark: ["#e6e7ec", "#c3c5cf", "#a0a3b1", "#868a99", "#383a46", "#2c2e38", "#22232c", "#1a1b22", "#131419", "#0d0e12"],
    // biome-ignore format: a palette reads best as one row
    red: ["#fff1f1", "#ffe0e0", "#ffc2c2", "#ff9e9e", "#ff8585", "#e5484d", "#cc2f36", "#b3242b", "#991b21", "#7d151a"],
  },
  components: {
    Anchor: { defaultProps: { inherit: true } },
    Modal: {
      defaultProps: {
        centered: true,
        overlayProps: { backgroundOpacity: 0.4 },
        closeButtonProps: { "aria-label": "Close" },
      },
    },
    Notification: { defaultProps: { closeButtonProps: { "aria-label": "Close" }, withBorder: true } },
    Menu: { defaultProps: { shadow: "md", position: "bottom-end", withInitialFocusPlaceholder: false } },
    Tooltip: { defaultProps: { openDelay: 350, fz: "xs", events: { hover: true, focus: true } } },
    // A closed list is not drawn: the routes of one step offer every other step several times over.
    Combobox: { defaultProps: { shadow: "md", keepMounted: false } },
    Select: { defaultProps: { checkIconPosition: "right" } },
    Table: { defaultProps: { verticalSpacing: 10, horizontalSpacing: "md" } },
    InputWrapper: { defaultProps: { inputWrapperOrder: ["label", "input", "error", "description"] } },
  },
});

const text = {
  "--mantine-color-dimmed": "var(--muted)",
  "--mantine-color-placeholder": "var(--faint)",
  "--mantine-color-error": "var(--red)",
  "--mantine-color-default-border": "var(--line-strong)",
};

/** Mantine's own greys are too pale to read at small sizes, so its text colours come from styles.css. */
export const cssVariables: CSSVariablesResolver = () => ({
  variables: {},
  light: { ...text, "--mantine-color-text": "#1c1d26" },
  dark: text,
});
