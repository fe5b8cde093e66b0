/** What a command does to the shell itself, without changing its way: assignments, redirections, and builtins such as `cd`. */
import type { Assignment, Command, Redirection } from 'unbash'
import { type FileTest, testOf } from './shell-conditions.ts'
import type { Listener } from './shell-listener.ts'
import { anyOf, pathFrom, type ShellState, UNKNOWN } from './shell-state.ts'
import { fieldsOf, type Scope, textOfWord } from './word-expansion.ts'

const LONGEST_VALUE = 16_384
const DECLARES = new Set(['export', 'declare', 'typeset', 'local', 'readonly'])
const HARMLESS = new Set('break continue wait shopt ulimit umask alias unalias hash type jobs kill'.split(' '))

export class SimpleCommands {
  readonly #listener: Listener
  readonly #scope: (state: ShellState) => Scope
  readonly #exported = new Set<string>()

  constructor(listener: Listener, scope: (state: ShellState) => Scope) {
    this.#listener = listener
    this.#scope = scope
  }

  /** The assignments among the arguments of `export` and its like are made, and are not among the words. */
  wordsOf(node: Command, state: ShellState): string[] {
    const scope = this.#scope(state)
    const [name, ...rest] = node.name ? fieldsOf(node.name, scope) : []
    const declares = DECLARES.has(name ?? '')
    for (const arg of node.args) {
      if (arg.type === 'Word') rest.push(...fieldsOf(arg, scope))
      else if (!declares) rest.push(`${arg.name}=${arg.value.type === 'Word' ? textOfWord(arg.value, scope) : UNKNOWN}`)
      else {
        if (name === 'export' || rest.includes('-x')) this.#exported.add(arg.name)
        this.assign(arg, state)
      }
    }
    return name === undefined ? rest : [name, ...rest]
  }

  assign({ name, value, append, index }: Assignment, state: ShellState, isExported = false): void {
    const scope = this.#scope(state)
    const earlier = append || index ? scope.valuesOf(name) : []
    let values: string[]
    if (value.type === 'ArrayValue') {
      const items = value.elements.flatMap((word) => fieldsOf(word, scope)).map((item) => item.replace(/^\0+=/, ''))
      for (const item of items) this.#listener.mention(item, 'text', state)
      values = [...earlier, ...items]
    } else {
      const text = textOfWord(value, scope)
      values = index ? [anyOf([...earlier, text])] : [(earlier[0] ?? '') + text]
    }
    state.variables.set(name, values.join().length > LONGEST_VALUE ? [UNKNOWN] : values)
    if (isExported || this.#exported.has(name)) this.#listener.exported(name, values[0] ?? '', state)
  }

  /** Returns what a here-document holds. */
  redirect(redirections: readonly Redirection[], state: ShellState): string | undefined {
    const scope = this.#scope(state)
    let input: string | undefined
    for (const redirection of redirections) {
      const word = redirection.type === 'HereDoc' ? redirection.body : redirection.target
      if (!word) continue
      if (redirection.type !== 'Redirect') {
        input = textOfWord(word, scope)
        this.#listener.mention(input, 'text', state)
        continue
      }
      const { operator } = redirection
      const [path = ''] = fieldsOf(word, scope)
      if (operator.endsWith('&') && /^(\d+|-)$/.test(path)) continue
      this.#listener.mention(
        path,
        operator.startsWith('<') ? 'read' : operator.endsWith('>>') ? 'append' : 'write',
        state,
      )
    }
    return input
  }

  /** Says whether the command was one. */
  followBuiltin(name: string, args: string[], state: ShellState): boolean {
    const operands = operandsOf(args)
    if (DECLARES.has(name)) this.#declare(name, operands, state)
    else if (name === 'cd' || name === 'pushd' || name === 'popd') this.#enter(name, args, state)
    else if (name === 'unset') for (const variable of operands) state.variables.set(variable, [])
    else if (name === 'let') for (const arg of args) state.variables.set(/\w+/.exec(arg)?.[0] ?? '', [UNKNOWN])
    else if (/^(read|mapfile|readarray|getopts)$/.test(name) || (name === 'printf' && args[0] === '-v')) {
      for (const variable of [...operands, 'REPLY', 'OPTARG']) state.variables.set(variable, [UNKNOWN])
    } else if (name === 'shift') state.args = state.args.toSpliced(1, Number(args[0] ?? 1) || 1)
    else if (name === 'set') {
      if (args.includes('--')) state.args = [state.args[0] ?? '', ...args.slice(args.indexOf('--') + 1)]
    } else if (name === 'true' || name === ':' || name === 'false') state.succeeded = name !== 'false'
    else if (name === '[' || name === 'test')
      state.succeeded = testOf(name === '[' ? args.slice(0, -1) : args, this.fileTest(state))
    else return HARMLESS.has(name)
    return true
  }

  fileTest(state: ShellState): FileTest {
    return (operator, path) => this.#listener.testFile(operator, path, state)
  }

  #declare(command: string, operands: string[], state: ShellState): void {
    for (const operand of operands) {
      const [, name, value] = /^(\w+)(?:=(.*))?$/s.exec(operand) ?? []
      if (!name) continue
      if (value !== undefined) state.variables.set(name, [value])
      if (command !== 'export') continue
      this.#exported.add(name)
      this.#listener.exported(name, this.#scope(state).valuesOf(name)[0] ?? '', state)
    }
  }

  #enter(command: string, args: string[], state: ShellState): void {
    const { variables, cwd } = state
    const stack = variables.get('DIRSTACK') ?? []
    const typed = args.find((arg) => !/^-./.test(arg))
    const back = command === 'popd' ? stack[0] : variables.get('OLDPWD')?.[0]
    const target = command === 'popd' || typed === '-' ? back : (typed ?? this.#scope(state).valuesOf('HOME')[0])
    if (command !== 'cd') variables.set('DIRSTACK', command === 'popd' ? stack.slice(1) : [cwd, ...stack])
    this.#listener.mention(target ?? UNKNOWN, 'enter', state)
    variables.set('OLDPWD', [cwd])
    state.cwd = pathFrom(cwd, target ?? UNKNOWN)
    state.succeeded = true
  }
}

export function operandsOf(args: string[]): string[] {
  return args.filter((arg) => !/^[-+]/.test(arg))
}
