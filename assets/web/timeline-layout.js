// Where each month and each tile of the timeline lies. Tiles are square, so the months' counts alone decide the whole layout.

const HEADING = 48;
const WANTED_SIDE = 150;
const FEWEST_COLUMNS = 3;
const TALLEST = 16_000_000; // Firefox draws nothing past about 17.8 million pixels, so a huge library gets smaller tiles.

function arranged(periods, width, columns) {
  const gap = width < 600 ? 2 : 4;
  const step = (width + gap) / columns;
  const sections = [];
  let [start, bottom] = [0, 0];
  for (const { date, count } of periods) {
    // Months with few files stand side by side, so that a small library does not leave most of each row empty.
    const before = sections.at(-1);
    const fits = before && before.column + before.count + count <= columns;
    const [top, column] = fits ? [before.top, before.column + before.count] : [bottom, 0];
    bottom = top + HEADING + Math.ceil(count / columns) * step;
    sections.push({ date, count, start, top, bottom, column });
    start += count;
  }
  return { sections, columns, step, side: step - gap, height: bottom };
}

export function layOut(periods, width) {
  let layout = arranged(periods, width, Math.max(FEWEST_COLUMNS, Math.round(width / WANTED_SIDE)));
  while (layout.height > TALLEST) layout = arranged(periods, width, layout.columns + 1);
  return layout;
}

export const sectionAt = ({ sections }, y) => sections.find(({ bottom }) => bottom > y) ?? sections.at(-1);

// The sections that lie between two heights, each with the numbers `from` and `to` of its files that do.
export function between({ sections, columns, step }, low, high) {
  const filesAbove = ({ top, start, count }, y, round) => start + Math.max(0, Math.min(count, round((y - top - HEADING) / step) * columns));
  return sections.filter(({ top, bottom }) => bottom > low && top < high).map((each) => ({ ...each, from: filesAbove(each, low, Math.floor), to: filesAbove(each, high, Math.ceil) }));
}

// The place of a file's tile, measured from the corner of its section.
export const cornerOf = ({ columns, step }, { start }, index) => ({ x: ((index - start) % columns) * step, y: HEADING + Math.floor((index - start) / columns) * step });
