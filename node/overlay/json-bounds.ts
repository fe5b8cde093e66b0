/** Measures JSON before it is parsed: as values, a few megabytes of brackets take seconds and gigabytes. */

const [QUOTE, BACKSLASH, COMMA, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\,[]{}')

/** Whether `json` nests no deeper, and has no more items and fields, than this. It need not be valid. */
export function isWithinBounds(json: Uint8Array, mostDepth: number, mostValues: number): boolean {
  let depth = 0
  let values = 0
  for (let at = 0; at < json.length; at++) {
    const byte = json[at]
    if (byte === QUOTE) {
      for (at++; at < json.length && json[at] !== QUOTE; at++) if (json[at] === BACKSLASH) at++
    } else if (byte === OPEN_LIST || byte === OPEN_OBJECT) {
      if (++depth > mostDepth || ++values > mostValues) return false
    } else if (byte === CLOSE_LIST || byte === CLOSE_OBJECT) depth--
    else if (byte === COMMA && ++values > mostValues) return false
  }
  return true
}
