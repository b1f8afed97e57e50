const isGenerator = (value: unknown): value is Generator =>
  Object.prototype.toString.call(value) === '[object Generator]';

/**
 * Yields JSON text in small parts. A generator is written as an array, where it is the value, a field of
 * that value, or an element of such an array. It may yield undefined, which adds no element, to allow a pause.
 */
export function* jsonParts(value: unknown): Generator<string> {
  if (isGenerator(value)) {
    let before = '[';
    for (const element of value) {
      yield element === undefined ? '' : before;
      if (element === undefined) continue;
      yield* jsonParts(element);
      before = ',';
    }
    yield before === '[' ? '[]' : ']';
  } else if (value instanceof Object && Object.values(value).some(isGenerator)) {
    let before = '{';
    for (const [key, field] of Object.entries(value)) {
      yield `${before}${JSON.stringify(key)}:`;
      yield* jsonParts(field);
      before = ',';
    }
    yield '}';
  } else {
    yield JSON.stringify(value);
  }
}
