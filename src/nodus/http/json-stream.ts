const isGenerator = (value: unknown): value is Generator =>
  Object.prototype.toString.call(value) === '[object Generator]';

/**
 * Yields JSON text in small parts. Generators become arrays: at the top level, as a direct field of an object, or
 * inside another generator's elements. A generator may yield undefined, which writes nothing but lets the caller pause.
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
