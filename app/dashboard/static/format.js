export const count = (number) => number.toLocaleString("en");
export const percent = (share, digits = 1) => `${(100 * share).toFixed(digits)}%`;
export const figure = (number) => number.toLocaleString("en", { maximumSignificantDigits: 3 });
export const words = (name) => name[0].toUpperCase() + name.slice(1).replaceAll("_", " ");

export function signed(number, digits) {
  const style = { minimumFractionDigits: digits, maximumFractionDigits: digits };
  return number.toLocaleString("en", { ...style, signDisplay: "exceptZero" }).replace("-", "−");
}

export function fileSize(bytes) {
  const power = Math.min(3, Math.floor(Math.log10(bytes || 1) / 3));
  return `${figure(bytes / 1000 ** power)} ${["bytes", "kB", "MB", "GB"][power]}`;
}

export function moment(time) {
  return new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
}

export function duration(start, end) {
  const seconds = Math.max(0, (new Date(end ?? Date.now()) - new Date(start)) / 1000);
  if (seconds < 120) return `${seconds.toFixed(1)} s`;
  return seconds < 7200 ? `${Math.round(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`;
}
