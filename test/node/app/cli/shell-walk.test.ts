// biome-ignore-all lint/suspicious/noTemplateCurlyInString: the texts are shell scripts
import { execFileSync } from 'node:child_process'
import fc from 'fast-check'
import { expect, test } from 'vitest'
import { ShellWalk } from '../../../../node/app/cli/script-body/shell-walk.ts'

const PIECES = [
  ...'a /b.c/d.e \\$ "" $A "$A" $B "$B" $NONE $1 "$@" $* $# -{p,q}- $(pwd) $PWD'.split(' '),
  ...'${A%.*} ${A##*/} ${A#*/} ${A%%/t*} ${NONE:-$B} ${A:+set} ${L[1]} "${L[@]}" ${L[*]} ${2:-none}'.split(' '),
  ...["'$A x'", '"y z"', '"$(echo $A)"'],
]
const word = fc.array(fc.constantFrom(...PIECES), { minLength: 1, maxLength: 3 }).map((pieces) => pieces.join(''))
const show = fc.array(word, { minLength: 1, maxLength: 3 }).map((words) => `show ${words.join(' ')}`)
const statement = fc.oneof(
  show,
  show.map((line) => `for B in 1 "2 3"; do ${line}; done`),
  show.map((line) => `f() { ${line}; }; f one "t w o"`),
  show.map((line) => `(cd /usr; A=/inner; ${line}); ${line}`),
  fc.tuple(show, show).map(([one, other]) => `if [ "$1" = first ] && [ -z "$NONE" ]; then ${one}; else ${other}; fi`),
  fc.tuple(show, show).map(([one, other]) => `case $A in *.txt) ${one} ;; *.gz) ${other} ;; esac`),
)

test('each command gets the arguments that bash gives it', () => {
  const statements = fc.sample(statement, { seed: 1, numRuns: 200 })
  const script = ['A=/data/t.tar.gz B="two words" L=(x "y z") NONE=', ...statements].join('\n')
  const printed = execFileSync('bash', ['-c', `show() { printf '<%s>' - "$@"; echo; }\n${script}`, 'job', 'first'], {
    cwd: '/',
  })

  const calls = []
  const run = ({ words: [name, ...args], state }) => {
    if (name === 'show') calls.push(['-', ...args].map((arg) => `<${arg}>`).join(''))
    return [state]
  }
  const walk = new ShellWalk({ run, outerVariable: () => undefined, mention() {}, lost: expect.unreachable })
  walk.file(script, { variables: new Map(), args: ['job', 'first'], cwd: '/', modules: [], conda: [], output: '' })
  expect(calls).toEqual(String(printed).trimEnd().split('\n'))
})
