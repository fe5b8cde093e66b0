/** Decides a script's conditions where that can be done before it runs. Each answer is undefined where it cannot. */
import type { TestExpression } from 'unbash'
import { copyOf, isKnown, type ShellState } from './shell-state.ts'
import { patternOf, type Scope, textOfWord } from './word-expansion.ts'

export type FileTest = (operator: string, path: string) => boolean | undefined

const FILE_TEST = /^-[defLhrswx]$/

/** The ways on which the last command may have succeeded, and those on which it may have failed. */
export function bothWays(states: ShellState[]): [ShellState[], ShellState[]] {
  const where = (succeeded: boolean): ShellState[] =>
    states.flatMap((state) => (state.succeeded === !succeeded ? [] : { ...copyOf(state), succeeded }))
  return [where(true), where(false)]
}

/** For `test` and `[`. */
export function testOf(args: string[], testFile: FileTest): boolean | undefined {
  const [first = '', second = '', third = ''] = args
  if (first === '!') return negated(testOf(args.slice(1), testFile))
  const isEmpty = (text: string): boolean | undefined => (/^\0+$/.test(text) ? undefined : text === '')
  if (args.length === 1) return negated(isEmpty(first))
  if (args.length === 2 && first === '-z') return isEmpty(second)
  if (args.length === 2 && first === '-n') return negated(isEmpty(second))
  if (args.length === 2 && FILE_TEST.test(first)) return testFile(first, second)
  if (args.length === 3 && /^(==?|!=)$/.test(second) && args.every(isKnown))
    return (first === third) === (second !== '!=')
  if (args.join(' ') === '0 -eq 0') return true
  for (const [at, arg] of args.entries()) if (FILE_TEST.test(arg)) testFile(arg, args[at + 1] ?? '')
  return undefined
}

/** For `[[`. */
export function testOfExpression(node: TestExpression, scope: Scope, testFile: FileTest): boolean | undefined {
  const inner = (operand: TestExpression): boolean | undefined => testOfExpression(operand, scope, testFile)
  if (node.type === 'TestGroup') return inner(node.expression)
  if (node.type === 'TestUnary') return testOf([node.operator, textOfWord(node.operand, scope)], testFile)
  if (node.type === 'TestNot')
    return node.negations.length % 2 === 1 ? negated(inner(node.operand)) : inner(node.operand)
  if (node.type === 'TestBinary') {
    const answer = matches(textOfWord(node.left, scope), textOfWord(node.right, scope))
    return /^==?$/.test(node.operator) ? answer : node.operator === '!=' ? negated(answer) : undefined
  }
  const answers = node.operands.map(inner)
  const decisive = node.operator === '||'
  return answers.includes(decisive) ? decisive : answers.includes(undefined) ? undefined : !decisive
}

export function matches(word: string, glob: string): boolean | undefined {
  if (glob === '*') return true
  const pattern = patternOf(glob)
  return pattern !== undefined && isKnown(word) ? new RegExp(`^${pattern}$`, 's').test(word) : undefined
}

function negated(answer: boolean | undefined): boolean | undefined {
  return answer === undefined ? undefined : !answer
}
