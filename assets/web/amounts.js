// Finds the sum on a bill or a receipt, which is often all that tells one month's from the next.

const CURRENCY = "[$€£¥₹₩₽]|\\b(?:USD|EUR|GBP|CHF|CAD|AUD|SEK|NOK|DKK|PLN|RM|kr|zł)(?![a-z])|[円元]";
const NUMBER = "\\d(?:[\\d.,'\\u00a0\\u202f]*\\d)?";
const AMOUNT = new RegExp(`(?:${CURRENCY}) ?${NUMBER}|${NUMBER} ?(?:${CURRENCY})|(?<![\\d.,])\\d+[.,]\\d\\d(?![\\d.,%])`, "g");
const HAS_CURRENCY = new RegExp(CURRENCY);
// The words that say what is owed are preferred to those that name any sum.
const LABELS = [
  /(?<!\p{L})(amount due|total due|balance due|grand total|to pay|amount payable|net pay|closing balance|zu zahlen|rechnungsbetrag|à payer|a pagar|da pagare|te betalen)/iu,
  /(?<![\p{L}-]|sub )(total|totale|totaal|gesamt|summe)|合計|合计/iu,
];

// Returns the amount with its label, exactly as the text has them, or "" if no one amount stands out.
export function amountIn(text) {
  const lines = text.split("\n").map((line) => ({ line, amounts: [...line.matchAll(AMOUNT)] }));
  for (const label of LABELS) {
    for (const { line, amounts } of lines.toReversed()) {
      const found = label.exec(line);
      const next = found && amounts.find(({ index }) => index > found.index && index < found.index + 50);
      if (next) return `${line.slice(found.index, next.index).replace(/[|:.*_\s]+/g, " ").trim()} ${next[0]}`;
    }
  }
  const all = new Set(lines.flatMap(({ amounts }) => amounts.map(([amount]) => amount)).filter((amount) => HAS_CURRENCY.test(amount)));
  return all.size === 1 ? [...all][0] : "";
}
