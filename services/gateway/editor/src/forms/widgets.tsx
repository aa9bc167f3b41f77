import { json } from "@codemirror/lang-json";
import { python } from "@codemirror/lang-python";
import {
  Autocomplete,
  Group,
  Menu,
  MultiSelect,
  PasswordInput,
  Select,
  Switch,
  Textarea,
} from "@mantine/core";
import { IconClock } from "@tabler/icons-react";
import { type ComponentType, use } from "react";
import { toText } from "../api/json";
import { Code } from "../code/Code";
import { words } from "../ui/format";
import { IconButton } from "../ui/marks";
import { FormSurroundings, useLocal, type WidgetProps } from "./context";
import { FolderPicker } from "./FolderPicker";
import { ListField, PairsField } from "./rows";
import type { Shape } from "./schema";
import { placeholderOf, TextField } from "./TextField";

const JSON_SYNTAX = json();
const PYTHON_SYNTAX = python();
const DURATIONS = {
  "2s": "2 seconds",
  "30s": "30 seconds",
  "5m": "5 minutes",
  "1h": "1 hour",
  "1d": "1 day",
};

export function useText(props: WidgetProps) {
  return useLocal(
    props,
    (value) => toText(value ?? ""),
    (text) => text || undefined,
  );
}

function Choice(props: WidgetProps) {
  const { label, setting, value, invalid, onChange } = props;
  if (value != null && !setting.choices.includes(value)) return <TextField {...props} />;
  return (
    <Select
      aria-label={label}
      error={invalid}
      clearable
      placeholder={placeholderOf(setting) ?? "Choose"}
      data={setting.choices.map(toText)}
      value={value == null ? null : toText(value)}
      onChange={(picked) => onChange(setting.choices.find((choice) => toText(choice) === picked))}
    />
  );
}

function Choices(props: WidgetProps) {
  const { label, setting, value, invalid, onChange } = props;
  const chosen = value == null ? [] : [value].flat();
  if (!chosen.every((item) => setting.choices.includes(item))) return <ListField {...props} />;
  return (
    <MultiSelect
      aria-label={label}
      error={invalid}
      placeholder={chosen.length === 0 ? (placeholderOf(setting) ?? "Choose") : undefined}
      data={setting.choices.map((choice) => ({ value: toText(choice), label: words(toText(choice)) }))}
      value={chosen.map(toText)}
      onChange={(picked) =>
        onChange(
          picked.length === 0
            ? undefined
            : setting.choices.filter((choice) => picked.includes(toText(choice))),
        )
      }
    />
  );
}

function Toggle(props: WidgetProps) {
  const { label, setting, value, onChange } = props;
  const inStep = use(FormSurroundings).references !== undefined;
  if (value != null && typeof value !== "boolean") return <TextField {...props} reading="any" />;
  const byDefault = setting.schema.default === true;
  return (
    <Switch
      aria-label={label}
      size="xs"
      withThumbIndicator={false}
      checked={value ?? byDefault}
      onChange={({ target: { checked } }) => onChange(inStep && checked === byDefault ? undefined : checked)}
    />
  );
}

function Duration(props: WidgetProps) {
  return (
    <Group gap={4} wrap="nowrap">
      <TextField {...props} reading="number" placeholder="Such as 30s, 2m or 1h" />
      <Menu>
        <Menu.Target>
          <IconButton label="Common durations" icon={IconClock} variant="default" size={36} />
        </Menu.Target>
        <Menu.Dropdown>
          {Object.entries(DURATIONS).map(([value, text]) => (
            <Menu.Item key={value} onClick={() => props.onChange(value)}>
              {text}
            </Menu.Item>
          ))}
        </Menu.Dropdown>
      </Menu>
    </Group>
  );
}

function Path(props: WidgetProps) {
  const { value, setting, onChange } = props;
  const pick = (folder: string) => {
    // Where a file's path is allowed too, only the closing slash says "into this folder".
    const path = setting.widget === "folder" ? folder : folder.replace(/\/?$/, "/");
    onChange(Array.isArray(value) ? [...value, path] : path);
  };
  return (
    <Group gap={4} wrap="nowrap" align="flex-start">
      {setting.shape === "list" ? <ListField {...props} /> : <TextField {...props} />}
      <FolderPicker from={typeof value === "string" ? value : ""} onPick={pick} />
    </Group>
  );
}

/** Program text: `${…}` in it is the program's own, so nothing is marked or completed. */
function Program(props: WidgetProps) {
  const [text, setText] = useText(props);
  const extensions = props.setting.schema["x-language"] === "python" ? PYTHON_SYNTAX : undefined;
  return (
    <Code
      label={props.label}
      invalid={props.invalid}
      lines="many"
      mono
      extensions={extensions}
      value={text}
      onChange={setText}
    />
  );
}

function Secret(props: WidgetProps) {
  const [text, setText] = useText(props);
  const shared = {
    "aria-label": props.label,
    placeholder: use(FormSurroundings).secretPlaceholder,
    value: text,
  };
  // A password box would drop the line breaks of a key in PEM form.
  return props.setting.widget === "textarea" || /private key/i.test(props.label) ? (
    <Textarea {...shared} rows={3} spellCheck={false} onChange={(event) => setText(event.target.value)} />
  ) : (
    <PasswordInput
      {...shared}
      autoComplete="new-password"
      onChange={(event) => setText(event.target.value)}
    />
  );
}

/** Free text with suggestions, so that a reference can be typed too. */
export function Suggested({ data, ...props }: WidgetProps & { data: string[] }) {
  const [text, setText] = useText(props);
  return (
    <Autocomplete
      aria-label={props.label}
      error={props.invalid}
      placeholder={placeholderOf(props.setting)}
      limit={50}
      data={data}
      value={text}
      onChange={setText}
    />
  );
}

const BY_SHAPE: Record<Shape, ComponentType<WidgetProps>> = {
  text: (props) => <TextField {...props} />,
  number: (props) => <TextField {...props} reading="number" />,
  any: (props) => <TextField {...props} reading="any" />,
  switch: Toggle,
  choice: Choice,
  choices: Choices,
  list: ListField,
  pairs: PairsField,
};

const BY_NAME: Record<string, ComponentType<WidgetProps>> = {
  text: (props) => <TextField {...props} reading={props.setting.shape === "text" ? "text" : "any"} />,
  textarea: (props) => <TextField {...props} lines="many" />,
  json: (props) => <TextField {...props} reading="any" lines="many" mono extensions={JSON_SYNTAX} />,
  condition: BY_SHAPE.any,
  duration: Duration,
  path: Path,
  folder: Path,
  code: Program,
  timezone: (props) => <Suggested {...props} data={Intl.supportedValuesOf("timeZone")} />,
};

export function Widget(props: WidgetProps) {
  const { widget, shape, schema } = props.setting;
  const Chosen =
    use(FormSurroundings).widgets?.[widget] ??
    (schema.writeOnly ? Secret : (BY_NAME[widget] ?? BY_SHAPE[shape]));
  return <Chosen {...props} />;
}
