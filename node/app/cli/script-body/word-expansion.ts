/** Expands a word of a script as far as that can be done before it runs. */
import { forEachChild, type ParameterExpansionPart, type ParsedScript, type SyntaxNode, type WordPart } from 'unbash'
import { anyOf, FRESH, isKnown, UNKNOWN, WILDCARD } from './shell-state.ts'

export interface Scope {
  /** An empty list if it is not set. `@` is the script's arguments. */
  valuesOf(name: string): string[]
  assign(name: string, value: string): void
  /** What a command substitution prints. */
  outputOf(script: ParsedScript): string
}

interface Expandable {
  text: string
  value?: string
  parts?: readonly WordPart[] | undefined
}

const LIST_IN_BRACES = /^\{([\w./+-]*(?:,[\w./+-]*)+)\}$/
const BRACES_EXPANDED = 3

/** The arguments that a word becomes. */
export function fieldsOf(word: Expandable, scope: Scope): string[] {
  return withoutBraces(partsOf(word)).flatMap((parts) => {
    const fields: (string | undefined)[] = [undefined]
    const add = (pieces: (string | undefined)[]): void => {
      const [first, ...others] = pieces
      if (first !== undefined) fields.push((fields.pop() ?? '') + first)
      fields.push(...others)
    }
    for (const [at, part] of parts.entries()) {
      if (part.type === 'DoubleQuoted' || part.type === 'LocaleString') {
        if (part.parts.length === 0) add([''])
        for (const inner of part.parts) add(valuesOfPart(inner, scope))
      } else if (part.type === 'Literal') add([at === 0 ? withHome(part, scope, /^~(?=\/|$)/) : part.value])
      else if (part.type === 'SingleQuoted' || part.type === 'AnsiCQuoted') add([part.value])
      else {
        const pieces = valuesOfPart(part, scope).join(' ').replace(/[*?]/g, WILDCARD).split(/\s+/)
        add(pieces.map((piece) => piece || undefined))
      }
    }
    return fields.filter((field) => field !== undefined)
  })
}

/** A word that is not split, as in an assignment or a here-document. */
export function textOfWord(word: Expandable, scope: Scope): string {
  const textOf = (part: WordPart, at: number): string => {
    if (part.type === 'Literal') return withHome(part, scope, at === 0 ? /(?<=^|:)~(?=[/:]|$)/g : /(?<=:)~(?=[/:]|$)/g)
    return part.type === 'Glob' || part.type === 'BraceExpansion' ? part.text : valuesOfPart(part, scope).join(' ')
  }
  return partsOf(word).map(textOf).join('')
}

/** Looks at the variables and commands inside something whose value is not worked out. */
export function lookInside(node: SyntaxNode, scope: Scope): void {
  forEachChild(node, (child) => {
    if (child.type === 'Script') scope.outputOf(child)
    else if (child.type === 'Word') textOfWord(child, scope)
    else if (child.type === 'ArithmeticWord' && /^\$?[A-Za-z_]\w*$/.test(child.value))
      scope.valuesOf(child.value.replace('$', ''))
    else if (child.type === 'SimpleExpansion' || child.type === 'ParameterExpansion') valuesOfPart(child, scope)
    else lookInside(child, scope)
  })
}

/** A pattern of the shell, with `?` and at most two `*` as its only wildcards. Undefined for any other. */
export function patternOf(text: string, { isLongest = true } = {}): string | undefined {
  if (/[[(\0]/.test(text) || text.split('*').length > 3) return undefined
  return text
    .replace(/[.+^${})|\\\]]/g, '\\$&')
    .replace(/[*?]/g, (mark) => (mark === '?' ? '.' : isLongest ? '.*' : '.*?'))
}

function partsOf({ parts, text, value = text }: Expandable): readonly WordPart[] {
  return parts ?? [{ type: 'Literal', text, value, pos: 0, end: 0 }]
}

function withHome({ text, value }: { text: string; value: string }, scope: Scope, tilde: RegExp): string {
  return text.startsWith('\\') ? value : value.replace(tilde, () => scope.valuesOf('HOME')[0] ?? '')
}

function withoutBraces(parts: readonly WordPart[], left = BRACES_EXPANDED): (readonly WordPart[])[] {
  const at = parts.findIndex(({ type, text }) => type === 'BraceExpansion' && LIST_IN_BRACES.test(text))
  const items = parts[at]?.text.slice(1, -1).split(',')
  if (!items || left === 0) return [parts]
  return items.flatMap((text) => withoutBraces(parts.toSpliced(at, 1, ...partsOf({ text })), left - 1))
}

/** Only `$@` and `${LIST[@]}` have other than one value. */
function valuesOfPart(part: WordPart, scope: Scope): string[] {
  switch (part.type) {
    case 'Literal':
    case 'SingleQuoted':
    case 'AnsiCQuoted':
      return [part.value]
    case 'DoubleQuoted':
    case 'LocaleString':
      return [part.parts.map((inner) => valuesOfPart(inner, scope).join(' ')).join('')]
    case 'SimpleExpansion':
      return oneOrAll(part.text.slice(1), undefined, scope) ?? ['']
    case 'ParameterExpansion':
      return valuesOfParameter(part, scope)
    case 'CommandExpansion':
      return [part.script ? scope.outputOf(part.script) : UNKNOWN]
    case 'Glob':
      return [WILDCARD]
    case 'ProcessSubstitution':
      lookInside(part, scope)
      return ['/dev/fd/63']
    default:
      lookInside(part, scope)
      return [UNKNOWN]
  }
}

/** Undefined if it is not set. */
function oneOrAll(name: string, index: string | undefined, scope: Scope): string[] | undefined {
  if (name === '@' || index === '@') return scope.valuesOf(name)
  if (name === '*' || index === '*') return [scope.valuesOf(name === '*' ? '@' : name).join(' ')]
  const values = scope.valuesOf(name)
  if (index !== undefined && !/^\d+$/.test(index)) return [anyOf(values)]
  const value = values[Number(index ?? 0)] ?? (values.some((each) => !isKnown(each)) ? anyOf(values) : undefined)
  return value === undefined ? undefined : [value]
}

function valuesOfParameter(part: ParameterExpansionPart, scope: Scope): string[] {
  const { parameter, prefix, index, operation } = part
  const values = oneOrAll(parameter, index && textOfWord(index, scope), scope)
  if (prefix) return [UNKNOWN]
  if (!operation) return values ?? ['']
  const value = values?.join(' ') ?? ''
  if (operation.type === 'Default') {
    const { operator, operand } = operation
    const isMissing = operator.startsWith(':') ? value === '' : values === undefined
    if (operator.endsWith('+')) return [isMissing ? '' : textOfWord(operand, scope)]
    if (!isMissing || operator.endsWith('?')) return values ?? ['']
    const fallback = textOfWord(operand, scope)
    if (operator.endsWith('=')) scope.assign(parameter, fallback)
    return [fallback]
  }
  if (operation.type === 'Remove' && isKnown(value))
    return [removed(value, operation.operator, textOfWord(operation.operand, scope))]
  lookInside(operation, scope)
  if (operation.type === 'Remove' && value === FRESH) return [FRESH]
  // A change to a path nearly always leaves its folder as it is.
  const keepsFolder = operation.type === 'Replace' || (operation.type === 'Remove' && operation.operator === '%')
  return [(keepsFolder ? value.slice(0, value.lastIndexOf('/') + 1) : '') + UNKNOWN]
}

function removed(value: string, operator: '#' | '##' | '%' | '%%', operand: string): string {
  const pattern = patternOf(operand, { isLongest: operator !== '#' })
  if (pattern === undefined) return UNKNOWN
  if (operator.startsWith('#')) return value.replace(new RegExp(`^${pattern}`, 's'), '')
  return value.replace(new RegExp(`^(${operator === '%' ? '.*' : '.*?'})${pattern}$`, 's'), '$1')
}
