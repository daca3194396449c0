// Figures as text.

const NONE = "–";
const grouped = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const brief = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

// Sums of weights need not be whole.
export const count = (value) => (value >= 1000 ? grouped.format(value) : String(+value.toPrecision(4)));
export const compact = (value) => brief.format(value);
export const percent = (value) => (value == null ? NONE : `${(100 * value).toFixed(value && value < 0.01 ? 2 : 1)}%`);
export const plural = (number, noun) => `${count(number)} ${noun}${number === 1 ? "" : "s"}`;
export const shorten = (text, width) => (text.length > width ? `${text.slice(0, Math.max(width - 1, 1))}…` : text);
export const levelName = (text) => (text === "" || text !== text.trim() ? JSON.stringify(text) : text);

export function fixed(value, digits = 3) {
  if (value == null) return NONE;
  const text = Math.abs(value).toFixed(digits);
  return value < 0 && +text ? `−${text}` : text;
}

export const change = (value) => `${value > 5e-5 ? "+" : ""}${fixed(value, 4)}`;

// Round values from zero to at least `top`, in at most `most` steps.
export function roundSteps(top, most) {
  const power = 10 ** Math.floor(Math.log10(top / most));
  const step = power * [1, 2, 2.5, 5, 10].find((digit) => digit * power * most >= top * 0.999);
  return Array.from({ length: Math.ceil(top / step - 1e-9) + 1 }, (_, index) => +(index * step).toPrecision(6));
}
