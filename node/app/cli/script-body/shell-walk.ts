/**
 * Follows a shell script along every way that it may take, and runs nothing. It keeps the variables and the working
 * folder, and tells a listener of each command with its words expanded. A condition that it cannot decide goes both ways.
 */
import {
  type AndOr,
  type Case,
  type Command,
  type For,
  type If,
  type ParsedScript,
  parse,
  type Redirection,
  type SyntaxNode,
} from 'unbash'
import type { Place } from './findings.ts'
import { outputOf } from './known-output.ts'
import { bothWays, matches, testOfExpression } from './shell-conditions.ts'
import type { Call, Listener } from './shell-listener.ts'
import { anyOf, copyOf, FRESH, fewest, isKnown, merged, type ShellState, settingOf, UNKNOWN } from './shell-state.ts'
import { operandsOf, SimpleCommands } from './simple-commands.ts'
import { fieldsOf, lookInside, type Scope, textOfWord } from './word-expansion.ts'

/** Where text comes from. Without a name it is the submitted script, and without `lineStarts` its lines are not its file's. */
interface Source {
  name?: string
  lineStarts?: number[]
}

const MOST_COMMANDS = 50_000
const COMMANDS_WITH_LOOPS_WRITTEN_OUT = 2_000
const MOST_DEPTH = 16
const MOST_ITEMS = 24
const MOST_ROUNDS = 4

export class TooLongError extends Error {}

export class ShellWalk {
  place: Place = { line: 1 }
  /** By name, each with where it was defined. */
  readonly functions = new Map<string, { body: SyntaxNode; source: Source }>()
  readonly #listener: Listener
  readonly #simple: SimpleCommands
  #source: Source = {}
  #returned: ShellState[] = []
  #commands = 0
  #depth = 0
  #captures = 0
  /** The lines of the `if`s, `case`s and `&&`s that the present command depends on. */
  readonly #conditions: number[] = []

  constructor(listener: Listener) {
    this.#listener = listener
    this.#simple = new SimpleCommands(listener, (state) => this.#scope(state))
  }

  get isInSubstitution(): boolean {
    return this.#captures > 0
  }

  get isUnderCondition(): boolean {
    return this.#conditions.length > 0
  }

  isUnderConditionOn(line: number): boolean {
    return this.#conditions.includes(line)
  }

  /** A whole file. Without a `name` it is the submitted script. Ways that end in `exit` are left out of the result. */
  file(text: string, state: ShellState, name?: string): ShellState[] {
    return this.#untilReturn({ name, lineStarts: lineStartsOf(text) }, () => this.#script(parse(text), [state]))
  }

  /** Text that a command hands to a shell. */
  text(text: string, state: ShellState): ShellState[] {
    const script = parse(text)
    return this.#within({ name: this.#source.name }, () => this.#script(script, [state]))
  }

  #within(source: Source, follow: () => ShellState[]): ShellState[] {
    if (this.#depth === MOST_DEPTH) throw new TooLongError()
    const [outer, place] = [this.#source, this.place]
    this.#source = source
    this.#depth++
    const states = follow()
    this.#depth--
    this.#source = outer
    this.place = place
    return states
  }

  #untilReturn(source: Source, follow: () => ShellState[]): ShellState[] {
    const outer = this.#returned
    this.#returned = []
    const states = [...this.#within(source, follow), ...this.#returned]
    this.#returned = outer
    return fewest(states)
  }

  #moveTo(position: number): void {
    const { name, lineStarts } = this.#source
    if (!lineStarts) return
    const line = lineAt(lineStarts, position)
    this.place = name === undefined ? { line } : { line: this.place.line, inner: `${name}:${line}` }
  }

  #script(script: ParsedScript, states: ShellState[]): ShellState[] {
    const [error] = script.errors ?? []
    if (!error) return this.#inTurn(script.commands, states)
    this.#moveTo(error.pos)
    this.#listener.lost(`it cannot be read as a shell script (${error.message})`)
    return states
  }

  #inTurn(nodes: readonly SyntaxNode[], states: ShellState[]): ShellState[] {
    return nodes.reduce((before, node) => this.#each(node, before), states)
  }

  #each(node: SyntaxNode, states: ShellState[]): ShellState[] {
    return fewest(states.flatMap((state) => this.#follow(node, state)))
  }

  /** In a process of its own, which changes nothing of `state`. */
  #apart(node: SyntaxNode, state: ShellState): ShellState[] {
    const ends = this.#follow(node, copyOf(state))
    state.output = ends.length > 0 ? anyOf(ends.map(({ output }) => output)) : UNKNOWN
    state.succeeded = undefined
    return [state]
  }

  #conditionally(follow: () => ShellState[]): ShellState[] {
    this.#conditions.push(this.place.line)
    const states = follow()
    this.#conditions.pop()
    return states
  }

  #captured<T>(follow: () => T): T {
    this.#captures++
    const result = follow()
    this.#captures--
    return result
  }

  #follow(node: SyntaxNode, state: ShellState): ShellState[] {
    if (++this.#commands > MOST_COMMANDS) throw new TooLongError()
    if (node.type !== 'Statement' && node.type !== 'CompoundList') this.#moveTo(node.pos)
    switch (node.type) {
      case 'Statement':
        return node.background ? this.#apart(node.command, state) : this.#follow(node.command, state)
      case 'CompoundList':
        return this.#inTurn(node.commands, [state])
      case 'BraceGroup':
        return this.#follow(node.body, state)
      case 'Subshell':
      case 'Coproc':
        return this.#apart(node.body, state)
      case 'Command':
        return this.#command(node, state)
      case 'Redirected':
        this.#simple.redirect(node.redirects, state)
        return this.#follow(node.command, state)
      case 'Pipeline': {
        const [only, ...others] = node.commands
        if (only && others.length === 0) {
          const isNegated = node.prefixes.some(({ type }) => type === 'Negation')
          const ends = this.#follow(only, state)
          for (const end of ends) if (isNegated && end.succeeded !== undefined) end.succeeded = !end.succeeded
          return ends
        }
        const [first] = node.commands.map((command) => this.#apart(command, state)[0]?.output)
        // As in `echo $PBS_JOBID | cut -d. -f1`.
        state.output = first === FRESH ? FRESH : UNKNOWN
        return [state]
      }
      case 'AndOr':
        return this.#conditionally(() => this.#andOr(node, state))
      case 'If':
        return this.#conditionally(() => this.#if(node, state))
      case 'Case':
        return this.#conditionally(() => this.#case(node, state))
      case 'For':
        return this.#for(node, state)
      case 'While':
        return this.#repeated([node.clause, node.body], state)
      case 'Select':
      case 'ArithmeticFor':
        if (node.type === 'ArithmeticFor')
          for (const part of [node.initialize, node.test]) this.#arithmetic(part, state)
        return this.#repeated([node.body], state)
      case 'Function':
        this.functions.set(node.name.value, { body: node.body, source: this.#source })
        return [state]
      case 'TestCommand':
        state.succeeded = testOfExpression(node.expression, this.#scope(state), this.#simple.fileTest(state))
        return [state]
      case 'ArithmeticCommand':
        this.#arithmetic(node.expression, state)
        state.succeeded = undefined
        return [state]
      default:
        return [state]
    }
  }

  /** What it assigns to is unknown from then on. */
  #arithmetic(node: SyntaxNode | undefined, state: ShellState): void {
    if (!node) return
    if (node.type === 'ArithmeticGroup') this.#arithmetic(node.expression, state)
    const assigns = 'operator' in node && /^(\+\+|--|[-+*/%]?=)$/.test(node.operator)
    const target = node.type === 'ArithmeticBinary' ? node.left : node.type === 'ArithmeticUnary' && node.operand
    if (assigns && target && target.type === 'ArithmeticWord') state.variables.set(target.value, [UNKNOWN])
    lookInside(node, this.#scope(state))
  }

  #andOr({ commands, operators }: AndOr, state: ShellState): ShellState[] {
    let states = [state]
    for (const [at, command] of commands.entries()) {
      const [passed, failed] = at === 0 ? [states, []] : bothWays(states)
      const [run, skipped] = operators[at - 1] === '||' ? [failed, passed] : [passed, failed]
      states = fewest([...this.#each(command, run), ...skipped])
    }
    return states
  }

  #if(node: If, state: ShellState): ShellState[] {
    const ends: ShellState[] = []
    let undecided = [state]
    for (const branch of [node, ...node.elif]) {
      const [passed, failed] = bothWays(this.#each(branch.clause, undecided))
      ends.push(...this.#each(branch.then, passed))
      undecided = failed
    }
    return fewest([...ends, ...(node.else ? this.#each(node.else, undecided) : undecided)])
  }

  #case(node: Case, state: ShellState): ShellState[] {
    const scope = this.#scope(state)
    const word = textOfWord(node.word, scope)
    const ends: ShellState[] = []
    for (const { pattern, body } of node.items) {
      const answers = pattern.map((each) => matches(word, textOfWord(each, scope)))
      if (answers.every((answer) => answer === false)) continue
      ends.push(...this.#follow(body, copyOf(state)))
      if (answers.includes(true)) return fewest(ends)
    }
    return fewest([...ends, state])
  }

  #for(node: For, state: ShellState): ShellState[] {
    const items = node.wordlist?.flatMap((word) => fieldsOf(word, this.#scope(state))) ?? state.args.slice(1)
    for (const item of items) this.#listener.mention(item, 'text', state)
    const isTooLong = items.length > MOST_ITEMS || this.#commands > COMMANDS_WITH_LOOPS_WRITTEN_OUT
    if (isTooLong || !items.every(isKnown)) {
      return (isTooLong ? [anyOf(items)] : items).flatMap((item) => {
        const start = copyOf(state)
        start.variables.set(node.name.value, [item])
        return this.#repeated([node.body], start)
      })
    }
    return items.reduce(
      (states, item) => {
        for (const { variables } of states) variables.set(node.name.value, [item])
        return this.#each(node.body, states)
      },
      [state],
    )
  }

  /** Any number of times. A variable that a round changes is unknown in the next. */
  #repeated(nodes: SyntaxNode[], state: ShellState): ShellState[] {
    const seen = new Map([[settingOf(state), state]])
    let starts = [state]
    for (let round = 1; round <= MOST_ROUNDS && starts.length > 0; round++) {
      const ends = this.#inTurn(nodes, starts.map(copyOf))
      const next = new Map<string, ShellState>()
      for (const end of ends) {
        const setting = settingOf(end)
        const earlier = seen.get(setting)
        const start = earlier ? merged(earlier, end) : end
        seen.set(setting, start)
        if (round === 1 || !earlier || next.has(setting)) next.set(setting, start)
      }
      starts = [...next.values()]
    }
    return [...seen.values()]
  }

  #scope(state: ShellState): Scope {
    return {
      valuesOf: (name) => {
        if (name === '@') return state.args.slice(1)
        if (name === '#') return [state.args.slice(1).every(isKnown) ? `${state.args.length - 1}` : UNKNOWN]
        if (/^\d+$/.test(name)) return state.args.slice(Number(name), Number(name) + 1)
        if (name === 'PWD') return [state.cwd]
        if (name === '-') return ['hB']
        if (name === '$') return [FRESH]
        if (name === '?' && state.succeeded) return ['0']
        if (!/^\w/.test(name)) return [UNKNOWN]
        return state.variables.get(name) ?? [this.#listener.outerVariable(name, state) ?? []].flat()
      },
      assign: (name, value) => void state.variables.set(name, [value]),
      outputOf: (script) => {
        const source = script.source === undefined ? this.#source : { name: this.#source.name }
        const ends = this.#captured(() => this.#within(source, () => this.#script(script, [copyOf(state)])))
        state.succeeded = (ends.length > 0 && ends.every(({ succeeded }) => succeeded)) || undefined
        return ends.length > 0 && script.commands.length > 0 ? anyOf(ends.map(({ output }) => output)) : UNKNOWN
      },
    }
  }

  #command(node: Command, state: ShellState): ShellState[] {
    const words = this.#simple.wordsOf(node, state)
    const assignments = node.prefix.filter((part) => part.type === 'Assignment')
    const before = words.length > 0 ? assignments.map(({ name }) => [name, state.variables.get(name)] as const) : []
    for (const assignment of assignments) this.#simple.assign(assignment, state, words.length > 0)
    const input = this.#simple.redirect(node.redirects, state)
    // A lone assignment ends as its command substitution did.
    if (words.length > 0 || !node.prefix.some((part) => part.type === 'Assignment' && part.text.includes('$(')))
      state.succeeded = undefined
    state.output = UNKNOWN
    if (words.length === 0) return [state]
    const isCaptured = this.#captures > 0 || node.redirects.some((each) => isToFile(each))
    const ends = this.call({ words, state, input, isCaptured })
    for (const { variables } of ends) {
      for (const [name, values] of before) values ? variables.set(name, values) : variables.delete(name)
    }
    return ends
  }

  call(call: Call): ShellState[] {
    const { words, state } = call
    const [name = '', ...args] = words
    const defined = this.functions.get(name)
    if (defined) {
      const outer = state.args
      state.args = [outer[0] ?? '', ...args]
      const ends = this.#untilReturn(defined.source, () => this.#follow(defined.body, state))
      return ends.map((end) => ({ ...end, args: outer }))
    }
    state.output = outputOf(words, state)
    switch (name) {
      case 'exit':
        this.#listener.exits()
        return []
      case 'return':
        this.#returned.push(state)
        return []
      case 'eval':
        return this.text(args.join(' '), state)
      case 'trap':
        this.text(operandsOf(args)[0] ?? '', copyOf(state))
        return [state]
      case 'command':
      case 'builtin':
      case 'exec':
        return args.length > 0 && !args[0]?.startsWith('-') ? this.#listener.run({ ...call, words: args }) : [state]
      default:
        return this.#simple.followBuiltin(name, args, state) ? [state] : this.#listener.run(call)
    }
  }
}

function lineStartsOf(text: string): number[] {
  return [0, ...Array.from(text.matchAll(/\n/g), ({ index }) => index + 1)]
}

function lineAt(starts: number[], position: number): number {
  let [low, high] = [0, starts.length]
  while (high - low > 1) {
    const middle = (low + high) >> 1
    if ((starts[middle] ?? 0) <= position) low = middle
    else high = middle
  }
  return high
}

function isToFile(redirection: Redirection): boolean {
  return (
    redirection.type === 'Redirect' &&
    /^&?>[>|]?$/.test(redirection.operator) &&
    !redirection.target?.text.startsWith('/dev/')
  )
}
