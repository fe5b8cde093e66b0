/** Writes what submit read from one script, and what its modules do at this site, as functions of sh. */
import type { ScriptEnvironment, StandIns } from '../../../protocols/stand-ins.ts'
import { quote } from '../../base/shell-words.ts'
import type { LoadedModules } from '../modules/loading.ts'

/** What has a function here. A stand-in runs no other command for a file that stays at home. */
const REPLAYED = new Set(['module', 'ml', 'conda', 'deactivate'])
/** In the name of a function, bash takes only these. */
const PLAIN_PATH = /^\/[\w./+@-]+$/

/** `sets` holds what each of `standIns.moduleSets` does. */
export function answersFor(standIns: StandIns, sets: LoadedModules[]): string {
  const {
    moduleSteps = [],
    environments = [],
    sourced = [],
    condaPrograms = [],
    condaBase = '',
    programs = [],
  } = standIns
  const steps = moduleSteps.flatMap(({ from, command, to }) => {
    const [before, after] = [sets[from], sets[to]]
    if (!before || !after) return []
    return branch(quote(`${from} ${command}`), [...moduleChange(before, after), `export PEERBATCH_MODULE_SET=${to}`])
  })
  const names = environments.map(({ path, names, kind }, at) =>
    branch([path, ...names].map(quote).join(' | '), [`pb_number=${at} pb_kind=${kind}`]),
  )
  const files = sourced.map(({ words, commands }) =>
    branch(
      words.split('*').map(quote).join('*'),
      commands.filter(([name = '']) => REPLAYED.has(name)).map((command) => command.map(quote).join(' ')),
    ),
  )
  const byPath = condaPrograms.filter((path) => PLAIN_PATH.test(path)).map((path) => `${path}() { conda "$@"; }`)
  return [
    `pb_conda_base=${quote(condaBase)}`,
    lookUp('pb_module_step', '"$PEERBATCH_MODULE_SET $1"', steps),
    lookUp('pb_find_environment', '$1', names),
    lookUp(
      'pb_is_at_home',
      '$1',
      programs.map((name) => branch(quote(name), [])),
    ),
    lookUp('pb_sourced', '$1', files),
    ...environments.map(activation),
    `if [ -n "\${BASH_VERSION:-}" ] && ! shopt -oq posix; then eval ${quote(byPath.join('\n'))}; fi`,
    '',
  ].join('\n')
}

function lookUp(name: string, key: string, branches: string[]): string {
  return `${name}() {\ncase ${key} in\n${branches.join('\n')}\n*) return 1 ;;\nesac\n}`
}

function branch(pattern: string, commands: string[]): string {
  return `${pattern}) ${commands.join('\n')} ;;`
}

function call(name: string, ...args: string[]): string {
  return [name, ...args.map(quote)].join(' ')
}

function entriesOf(searchPaths: Record<string, string[]>): [name: string, folder: string][] {
  return Object.entries(searchPaths).flatMap(([name, folders]) =>
    folders.map((folder): [string, string] => [name, folder]),
  )
}

/** It touches only what differs, so a folder that the script has put first in the meantime stays before older modules. */
function moduleChange(before: LoadedModules, after: LoadedModules): string[] {
  const only = (one: LoadedModules, other: LoadedModules): [string, string][] =>
    entriesOf(one.searchPaths).filter(([name, folder]) => !other.searchPaths[name]?.includes(folder))
  const onlyAtEnd = (one: LoadedModules, other: LoadedModules): string[] =>
    one.pathEnd.filter((folder) => !other.pathEnd.includes(folder))
  const gone = Object.keys(before.variables).filter((name) => !Object.hasOwn(after.variables, name))
  const changed = Object.entries(after.variables).filter(([name, value]) => before.variables[name] !== value)
  return [
    ...only(before, after).map((entry) => call('pb_remove', ...entry)),
    ...onlyAtEnd(before, after).map((folder) => call('pb_remove', 'PATH', folder)),
    ...only(after, before)
      .reverse()
      .map((entry) => call('pb_prepend', ...entry)),
    ...onlyAtEnd(after, before).map((folder) => call('pb_append', 'PATH', folder)),
    ...gone.map((name) => call('unset', name)),
    ...changed.map(([name, value]) => call('export', `${name}=${value}`)),
  ]
}

function activation({ variables = {}, searchPaths = {} }: ScriptEnvironment, at: number): string {
  const folders = entriesOf(searchPaths)
  const enter = [
    ...Object.entries(variables).map((entry) => call('pb_set', ...entry)),
    ...folders.toReversed().map((entry) => call('pb_prepend', ...entry)),
  ]
  const leave = [
    ...Object.keys(variables).map((name) => call('pb_reset', name)),
    ...folders.map((entry) => call('pb_remove', ...entry)),
  ]
  return `pb_enter_${at}() {\n${[...enter, 'true'].join('\n')}\n}\npb_leave_${at}() {\n${[...leave, 'true'].join('\n')}\n}`
}
