/**
 * Reads YAML and JSON files against a schema.
 *
 * The schema, not YAML, decides what is a number: wherever it takes text, 007, 1.10 and no stay as typed.
 * Every refusal is an InputError that starts with file:line:column.
 */
import {
  type Alias,
  Composer,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  LineCounter,
  type Node,
  type Scalar,
  visit,
  type YAMLMap,
} from 'yaml'
import { z } from 'zod'
import { LIMITS } from '../../protocols/limits.ts'
import { InputError } from '../base/errors.ts'
import { ExpectedType } from './expected-type.ts'
import { describeIssues, type FieldPath, fieldName, shorten } from './issues.ts'
import { readTextFile } from './text-file.ts'
import { boundedTokens } from './yaml-limits.ts'
import { explainSyntax, FALSE_SPACE, falseSpaceBefore, pastedCharacter, QUOTE_IT } from './yaml-syntax.ts'

const MAX_DEPTH = 32
/** Counted against the size limit for each value that an alias repeats, beside its text. */
const BYTES_PER_VALUE = 128
const ANY_TEXT = new ExpectedType([z.string()])

export function readDocument<T>(path: string, schema: z.ZodType<T>): T {
  return new YamlDocument(path, readTextFile(path)).read(schema)
}

export class YamlDocument {
  readonly #path: string
  readonly #text: string
  readonly #lines = new LineCounter()
  readonly #root: Node
  readonly #targets = new Map<Alias, Node>()
  #aliasDepth = 0
  #repeatedBytes = 0

  constructor(path: string, text: string) {
    this.#path = path
    this.#text = text
    this.#root = this.#parse()
    this.#resolveAliases()
  }

  read<T>(schema: z.ZodType<T>): T {
    const result = schema.safeParse(this.#valueOf(this.#root, new ExpectedType([schema]), []))
    if (result.success) return result.data
    throw new InputError(describeIssues(result.error, (path) => this.placeOf(path)))
  }

  /** The file:line:column of a field, or of the nearest one above it that is written. */
  placeOf(path: FieldPath): string {
    let node: unknown = this.#root
    let nearest = this.#root
    for (const step of path) {
      if (isAlias(node)) node = this.#targets.get(node)
      const pair = isMap(node) ? node.items.find(({ key }) => isScalar(key) && key.source === step) : undefined
      node = isSeq(node) && typeof step === 'number' ? node.items[step] : pair?.value
      const written = pair?.key ?? node
      if (isNode(written)) nearest = written
    }
    return this.#placeAt(nearest.range?.[0])
  }

  #placeAt(offset = 0): string {
    const { line, col } = this.#lines.linePos(offset)
    return `${this.#path}:${line}:${col}`
  }

  #refusal(node: Node, path: FieldPath, message: string): InputError {
    return new InputError([this.#placeAt(node.range?.[0]), fieldName(path), message].filter(Boolean).join(': '))
  }

  #parse(): Node {
    // The parser's own check for duplicate keys is quadratic, and cannot say where the first one was.
    const options = { lineCounter: this.#lines, prettyErrors: false, uniqueKeys: false, schema: 'core' }
    const refusal = (offset: number, why: string): Error => new InputError(`${this.#placeAt(offset)}: ${why}`)
    const documents = [...new Composer(options).compose(boundedTokens(this.#text, this.#lines, refusal))]
    const [error] = documents.flatMap(({ errors, warnings }) => [...errors, ...warnings])
    if (error) {
      const falseSpace = falseSpaceBefore(this.#text, error.pos[0])
      if (falseSpace !== undefined) throw new InputError(`${this.#placeAt(falseSpace)}: ${FALSE_SPACE}`)
      const line = this.#text.split('\n')[this.#lines.linePos(error.pos[0]).line - 1] ?? ''
      throw new InputError(`${this.#placeAt(error.pos[0])}: ${shorten(explainSyntax(error, line), 400)}`)
    }
    const [root, second] = documents.flatMap(({ contents }) => (contents && !isBlank(contents) ? [contents] : []))
    if (!root) throw new InputError(`${this.#path}:1:1: the file is empty: write its fields, as in "name: value"`)
    if (second) throw this.#refusal(second, [], 'a second document starts here: give each a file of its own')
    return root
  }

  #resolveAliases(): void {
    const anchors = new Map<string, Node>()
    visit(this.#root, {
      Value: (_key, node) => {
        if (node.anchor) anchors.set(node.anchor, node)
      },
      Alias: (_key, alias) => {
        const target = anchors.get(alias.source)
        if (!target) throw this.#refusal(alias, [], `YAML reads *${shorten(alias.source, 60)} as an alias: ${QUOTE_IT}`)
        this.#targets.set(alias, target)
      },
    })
  }

  #valueOf(node: unknown, expected: ExpectedType, path: FieldPath): unknown {
    if (!isNode(node)) return null
    if (this.#aliasDepth > 0) this.#repeatedBytes += BYTES_PER_VALUE + (isScalar(node) ? (node.source?.length ?? 0) : 0)
    if (this.#repeatedBytes > LIMITS.requestBytes || path.length + this.#aliasDepth > MAX_DEPTH) {
      throw this.#refusal(node, path.slice(0, 1), 'too much is nested or repeated by aliases: write the values out')
    }
    if (isAlias(node)) {
      this.#aliasDepth++
      const value = this.#valueOf(this.#targets.get(node), expected, path)
      this.#aliasDepth--
      return value
    }
    if (isScalar(node)) return this.#scalarOf(node, expected, path)
    if (isSeq(node)) {
      const ofItems = expected.ofItems()
      return node.items.map((item, at) => (isBlank(item) ? null : this.#valueOf(item, ofItems, [...path, at])))
    }
    if (expected.allows('string')) {
      const typed = this.#text.slice(node.range?.[0], node.range?.[1])
      if (/^\{\w+\}$/.test(typed)) return typed
      if (!expected.allows('object')) throw this.#refusal(node, path, `YAML reads this as named fields: ${QUOTE_IT}`)
    }
    return this.#fieldsOf(node, expected, path)
  }

  #scalarOf(node: Scalar, expected: ExpectedType, path: FieldPath): unknown {
    const pasted = node.type === 'PLAIN' && pastedCharacter(node.source ?? '')
    if (pasted) throw this.#refusal(node, path, pasted)
    if (node.tag === '!') throw this.#refusal(node, path, `a value that starts with ! needs quotes: ${QUOTE_IT}`)
    return expected.allows('string') ? node.source : node.value
  }

  #fieldsOf(map: YAMLMap, expected: ExpectedType, path: FieldPath): Record<string, unknown> {
    const keys = new Map<string, Scalar>()
    const merged: [string, unknown][] = []
    const own: [string, unknown][] = []
    for (const { key, value } of map.items) {
      if (!isScalar(key)) throw this.#refusal(isNode(key) ? key : map, path, `expected a field's name: ${QUOTE_IT}`)
      const name = String(this.#scalarOf(key, ANY_TEXT, path))
      const first = keys.get(name)
      if (first) {
        const { line } = this.#lines.linePos(first.range?.[0] ?? 0)
        throw this.#refusal(key, [...path, name], `already given on line ${line}: keep one of the two`)
      }
      if (name === '__proto__') throw this.#refusal(key, [...path, name], 'this name is reserved: choose another')
      keys.set(name, key)
      if (name === '<<') {
        for (const source of isSeq(value) ? value.items.toReversed() : [value]) {
          const fields = this.#valueOf(source, expected, path)
          if (!fields || typeof fields !== 'object') throw this.#refusal(key, path, '<< needs an alias of named fields')
          for (const field of Object.entries(fields)) merged.push(field)
        }
      } else if (expected.allows('object') && isScalar(value) && value.value === null) {
        own.push([name, undefined])
      } else {
        own.push([name, this.#valueOf(value, expected.ofKey(name), [...path, name])])
      }
    }
    // A field left empty counts as left out. A misspelt one stays, so that it is still refused.
    const fields = [...new Map([...merged, ...own])]
    return Object.fromEntries(fields.filter(([name, value]) => value !== undefined || !expected.knows(name)))
  }
}

function isBlank(node: unknown): boolean {
  return isScalar(node) && node.value === null && !node.source
}
