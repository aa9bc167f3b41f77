import * as icons from "@tabler/icons-react";
import type { Tone } from "../ui/marks";

interface Look {
  icon: icons.Icon;
  tone: Tone;
}

/** By the part of a type before its dot, so a new step type is drawn like its relatives. */
const FAMILIES: Record<string, Look> = {
  trigger: { icon: icons.IconBolt, tone: "amber" },
  flow: { icon: icons.IconRoute, tone: "iris" },
  catdv: { icon: icons.IconMovie, tone: "teal" },
  iconik: { icon: icons.IconPhotoVideo, tone: "blue" },
  file: { icon: icons.IconFile, tone: "green" },
  mhl: { icon: icons.IconListCheck, tone: "green" },
  data: { icon: icons.IconFileSpreadsheet, tone: "green" },
  media: { icon: icons.IconVideo, tone: "pink" },
  http: { icon: icons.IconWorld, tone: "blue" },
  s3: { icon: icons.IconBucket, tone: "blue" },
  sftp: { icon: icons.IconServer, tone: "blue" },
  email: { icon: icons.IconMail, tone: "pink" },
  chat: { icon: icons.IconMessage, tone: "pink" },
  record: { icon: icons.IconTable, tone: "teal" },
  shell: { icon: icons.IconTerminal2, tone: "grey" },
  script: { icon: icons.IconBrandPython, tone: "grey" },
  vars: { icon: icons.IconVariable, tone: "grey" },
  log: { icon: icons.IconNotes, tone: "grey" },
  workflow: { icon: icons.IconSitemap, tone: "iris" },
};

const OWN_ICONS: Record<string, icons.Icon> = {
  "trigger.webhook": icons.IconWebhook,
  "trigger.manual": icons.IconHandClick,
  "trigger.watch_folder": icons.IconFolderSearch,
  "trigger.schedule": icons.IconCalendarTime,
  "trigger.sqs": icons.IconStack2,
  "trigger.overdue": icons.IconAlarm,
  "trigger.catdv_query": icons.IconMovie,
  "trigger.iconik_job": icons.IconPhotoVideo,
  "trigger.start": icons.IconSitemap,
  "trigger.block": icons.IconPuzzle,
  "trigger.event": icons.IconBell,
  "flow.if": icons.IconGitFork,
  "flow.switch": icons.IconArrowsSplit2,
  "flow.for_each": icons.IconRepeat,
  "flow.parallel": icons.IconColumns3,
  "flow.block": icons.IconPuzzle,
  "flow.wait": icons.IconHourglass,
  "flow.approval": icons.IconUserCheck,
  "flow.end": icons.IconFlag,
  "file.copy": icons.IconCopy,
  "file.move": icons.IconFileArrowRight,
  "file.delete": icons.IconTrash,
  "file.list": icons.IconFolder,
  "media.probe": icons.IconZoomScan,
  "media.loudness": icons.IconWaveSine,
  "media.thumbnail": icons.IconPhoto,
};

export function lookOf(type: string): Look {
  const family = FAMILIES[type.split(".")[0] ?? ""] ?? { icon: icons.IconBox, tone: "grey" };
  return { ...family, icon: OWN_ICONS[type] ?? family.icon };
}
