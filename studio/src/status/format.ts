export const count = (value: number | null): string =>
  value === null ? "–" : value.toLocaleString("en", { maximumFractionDigits: value < 10 ? 1 : 0 });

export function bytes(value: number | null): string {
  if (value === null) return "–";
  const units = ["B", "kB", "MB", "GB", "TB"];
  const power = Math.min(units.length - 1, Math.floor(Math.log10(Math.max(1, value)) / 3));
  return `${count(value / 1000 ** power)} ${units[power]}`;
}

export const seconds = (value: number | null): string => (value === null ? "–" : `${count(value)} s`);
