// Tells metrics apart by their shape. No view knows a step by its name.

export const isMap = (value) =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export const isPlain = (value) => typeof value !== "object" || value === null;

export const isNumber = (value) => typeof value === "number";

/** Whether `value` is a list that has items, all of which pass `test`. */
export const isListOf = (value, test) =>
  Array.isArray(value) && value.length > 0 && value.every((item) => test(item));

/** Whether `value` is a list of maps that all have `key`. */
export const allHave = (value, key) => isListOf(value, (item) => isMap(item) && key in item);

/** Whether `value` is a list of maps that all have a number at `key`. */
export const allMeasure = (value, key) => isListOf(value, (item) => isNumber(item?.[key]));

/** The keys that have a plain value in any of `maps`, in the order that they first come. */
export function plainKeys(maps) {
  const entries = maps.flatMap((map) => Object.entries(map));
  return [...new Set(entries.filter(([, value]) => isPlain(value)).map(([key]) => key))];
}

/** Whether there is a map of figures for each part of the rows, such as train and test. */
export const isEvaluation = (metrics) =>
  isMap(metrics) && isListOf(Object.values(metrics), (part) => isNumber(part?.rows));

/** The keys such as `train_loss`, which hold a value for each round. */
export const lossKeys = (metrics) =>
  Object.keys(metrics).filter((key) => key.endsWith("loss") && isListOf(metrics[key], isNumber));
