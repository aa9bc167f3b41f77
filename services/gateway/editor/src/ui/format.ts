export function formatDuration(ms: number): string {
  if (ms < 1000) return `${Math.max(0, Math.round(ms))} ms`;
  if (ms < 59_950) return `${Number((ms / 1000).toFixed(1))} s`;
  const seconds = Math.round(ms / 1000);
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (hours === 0) return `${minutes} min ${seconds % 60} s`;
  return hours < 24 ? `${hours} h ${minutes % 60} min` : `${Math.floor(hours / 24)} d ${hours % 24} h`;
}

const BYTE_UNITS = ["B", "kB", "MB", "GB", "TB", "PB"];

export function formatBytes(bytes: number | bigint): string {
  const power = Math.min(Math.floor(Math.log10(Math.max(Number(bytes), 1)) / 3), BYTE_UNITS.length - 1);
  return `${Number((Number(bytes) / 1000 ** power).toPrecision(3))} ${BYTE_UNITS[power]}`;
}

export function count(amount: number | bigint, noun: string): string {
  return `${amount.toLocaleString()} ${noun}${Number(amount) === 1 ? "" : "s"}`;
}

/** `outcome_unknown` as "Outcome unknown". */
export function words(name: string): string {
  const spaced = name.replaceAll("_", " ");
  return spaced.charAt(0).toUpperCase() + spaced.slice(1);
}
