import { type Timestamp, timestampDate } from "@bufbuild/protobuf/wkt";

const TODAY = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });
const OTHER_DAY = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/** A time on the reader's own clock, with the date unless it is today. */
export function When({ at }: { at: Timestamp | Date | undefined }) {
  if (!at) return "–";
  const date = at instanceof Date ? at : timestampDate(at);
  const format = date.toDateString() === new Date().toDateString() ? TODAY : OTHER_DAY;
  return (
    <time dateTime={date.toISOString()} title={date.toString()} style={{ whiteSpace: "nowrap" }}>
      {format.format(date)}
    </time>
  );
}
