/** Measures JSON before it is parsed. A small text can stand for a structure that takes seconds and gigabytes to check. */
import { LIMITS } from '../../protocols/limits.ts'

const [QUOTE, BACKSLASH, COMMA, COLON, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\,:[]{}')

/** About how many values it holds, or else the limit that it passes. Whether it is JSON at all is the parser's to say. */
export function countValues(json: Uint8Array): number | string {
  /** For each list or object that is open. */
  const fields: number[] = []
  let values = 1
  for (let at = 0; at < json.length; at++) {
    switch (json[at]) {
      case QUOTE:
        for (at++; at < json.length && json[at] !== QUOTE; at++) if (json[at] === BACKSLASH) at++
        break
      case OPEN_LIST:
      case OPEN_OBJECT:
        values++
        if (fields.push(0) > LIMITS.requestDepth) {
          return `lists and objects nest more than ${LIMITS.requestDepth} deep, which no method needs`
        }
        break
      case CLOSE_LIST:
      case CLOSE_OBJECT:
        fields.pop()
        break
      case COMMA:
        values++
        break
      case COLON:
        fields.push((fields.pop() ?? 0) + 1)
        if ((fields.at(-1) ?? 0) > LIMITS.fieldsPerObject) {
          return `an object has more than ${LIMITS.fieldsPerObject} fields: send so much data as an input file`
        }
    }
  }
  if (values <= LIMITS.requestValues) return values
  return `the request holds more than ${LIMITS.requestValues} values: split it, or send the data as an input file`
}
