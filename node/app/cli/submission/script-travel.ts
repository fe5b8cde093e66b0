/** Decides whether a batch script can run at another site as it would at home, and what its job then needs. */
import { existsSync } from 'node:fs'
import { homedir, userInfo } from 'node:os'
import { join, resolve } from 'node:path'
import { JobSpec } from '../../../../protocols/job-spec.ts'
import { isWithin, whyNoMountAt } from '../../../../protocols/mount-rules.ts'
import type { Software } from '../../../../protocols/software.ts'
import type { ScriptEnvironment } from '../../../../protocols/stand-ins.ts'
import { firstFew } from '../../../../protocols/units.ts'
import { InputError } from '../../../base/errors.ts'
import { isFolder, realPathOf } from '../../../base/optional-files.ts'
import type { ScriptRequest } from '../../../documents/batch-scripts/request.ts'
import { describeIssues } from '../../../documents/issues.ts'
import { activeEnvironments } from '../../software/environments.ts'
import { withHome } from '../home-path.ts'
import { isBase } from '../script-body/environment-commands.ts'
import type { Mention, Obstacle } from '../script-body/findings.ts'
import { pathsInText } from '../script-body/home-files.ts'
import { LOCALE_VARIABLES } from '../script-body/program-needs.ts'
import { needsOf, type ScriptNeeds } from '../script-body/script-needs.ts'
import { FRESH, UNKNOWN } from '../script-body/shell-state.ts'
import { LIBRARY_FOLDER } from '../software/shared-libraries.ts'
import type { ListedInput } from './input-listing.ts'
import { filesOf } from './script-files.ts'
import { shellVariables } from './shell-variables.ts'
import type { SpecDraft } from './spec-draft.ts'
import type { SpecFlags } from './spec-flags.ts'

export interface ScriptTravel {
  /** If there are any, the script stays at home, and the rest does not count. */
  obstacles: Obstacle[]
  remarks: string[]
  listed: ListedInput[]
  /** It needs nothing but its --inputs, and those under their relative paths. */
  runsInAnyFolder: boolean
  /** The folders that travel as software. */
  software: string[]
  /** Adds the rest to a spec of the draft. */
  complete(spec: JobSpec): JobSpec
}

export function planTravel(request: ScriptRequest, draft: SpecDraft, flags: SpecFlags): ScriptTravel {
  const spec = draft.toSpec([])
  const submitDir = process.cwd()
  const workdir = resolve(withHome(request.workdir ?? '.'))
  const start = realPathOf(workdir) ?? workdir
  const hasImage = flags.image !== undefined
  const folders = flags.software?.flatMap((path) => (path === 'none' ? [] : resolve(withHome(path))))
  const inherited = request.inherits === 'no' ? {} : shellVariables().env
  const needs = needsOf({
    text: spec.script ?? '',
    shell: request.shell,
    args: (spec.batchScript?.args ?? []).map((arg) => withoutPlaceholders(arg, spec)),
    folder: start,
    submitDir,
    given: givenVariables(spec),
    inherited,
    modules: spec.modules ?? [],
    software: hasImage ? (folders ?? []) : folders,
    active: activeEnvironments(),
  })
  const environments = needs.environments.filter(({ isNeeded }) => isNeeded).map(({ path }) => path)
  const software = [...new Set([...(folders ?? []), ...environments])]
  const mentions = [...directiveMentions(request, spec, start), ...needs.mentions]
  const waits = spec.after !== undefined || draft.afterNames.length > 0
  const files = filesOf({
    start,
    mentions,
    programFolders: needs.programFolders,
    requests: draft.inputs,
    software,
    spec,
    hasImage,
    waits,
  })
  const readsEarly = waits && files.firstUnnamedRead

  const sets = needs.standIns.moduleSets
  const modules = sets && [...new Set(sets.flat())]
  const lineOf = (...fields: string[]): Obstacle['place'] => ({
    line: fields.map((field) => request.lines.get(field)).find(Boolean) ?? 1,
  })
  const ofTheJob = [
    [(spec.resources.nodes ?? 1) > 1, lineOf('nodes', 'cpus'), `it asks for ${spec.resources.nodes} machines`],
    [!isFolder(start), lineOf('workdir'), `there is no folder ${start} here`],
    [
      isFolder(start) && whyNoMountAt(start, { hasImage }),
      lineOf('workdir'),
      `no other site can show a folder at ${start}`,
    ],
    [hasImage && modules?.length, lineOf(), 'it loads modules, and an image has none'],
    [readsEarly && request.lines.has('after'), lineOf('after'), 'it waits for other jobs'],
    [
      readsEarly,
      files.firstUnnamedRead ?? lineOf(),
      'its files would be sent now, before the jobs that it waits for have written them: if they are ready, name them with --inputs',
    ],
  ] as const
  const obstacles = [
    ...ofTheJob.flatMap(([holds, place, reason]) => (holds ? { place, reason } : [])),
    ...needs.obstacles,
    ...(isFolder(start) && files.obstacles.length > 0 ? [...withheldPaths(needs), ...files.obstacles] : []),
  ]
  const locale = Object.fromEntries(Object.entries(inherited).filter(([name]) => LOCALE_VARIABLES.includes(name)))
  const env = { HOME: homedir(), USER: userInfo().username, ...locale, ...needs.variables }
  return {
    obstacles,
    remarks: [...files.remarks, ...remarksOn(needs, modules)],
    listed: files.listed,
    runsInAnyFolder:
      !files.firstUnnamedRead &&
      [modules ?? [], software, Object.keys(needs.variables)].flat().length === 0 &&
      !needs.standIns.sourced &&
      !namesAnyOf([spec.script ?? '', ...(spec.batchScript?.args ?? [])], Object.keys(files.fields.mounts ?? {})),
    software: software.length > 0 ? software : ['none'],
    complete: (drafted) => {
      const { active, environments } = splitActivation(drafted.software ?? [], needs)
      const standIns = { ...needs.standIns, ...(environments.length > 0 && { environments }) }
      const parsed = JobSpec.safeParse({
        ...drafted,
        ...files.fields,
        env: { ...env, ...drafted.env },
        ...(modules?.length && { modules }),
        ...(drafted.software && { software: active }),
        batchScript: drafted.batchScript && { ...drafted.batchScript, ...shellOf(drafted), standIns },
      })
      if (parsed.success) return parsed.data
      throw new InputError(describeIssues(parsed.error, () => request.path))
    },
  }
}

/** PBS and Grid Engine pass on no variables unasked, and a path that starts with one of them then makes no sense. */
function withheldPaths({ unset }: ScriptNeeds): Obstacle[] {
  const { env } = shellVariables()
  return [...unset]
    .filter(([name]) => Object.hasOwn(env, name) && isFolder(env[name] ?? '') && env[name]?.startsWith('/'))
    .map(([name, place]) => ({
      place,
      reason: `the job does not get $${name} of this shell: give --env ${name}="$${name}"`,
    }))
}

function namesAnyOf(texts: string[], folders: string[]): boolean {
  const paths = texts.flatMap((text) => pathsInText(text.replace(/^\s*#.*/gm, '').replace(/\$\{?HOME\b\}?/g, '~')))
  return paths.some((path) => folders.some((folder) => isWithin(path, folder)))
}

function withoutPlaceholders(text: string, { array, sweep }: JobSpec): string {
  return array || sweep ? text.replace(/\{\w+\}/g, UNKNOWN) : text
}

function givenVariables(spec: JobSpec): Record<string, string> {
  return {
    ...spec.batchScript?.allocation,
    ...Object.fromEntries(Object.entries(spec.env).map(([name, value]) => [name, withoutPlaceholders(value, spec)])),
    ...Object.fromEntries((spec.secrets ?? []).map((name) => [name, UNKNOWN])),
  }
}

/** The files that the scheduler opens for it. */
function directiveMentions(request: ScriptRequest, { batchScript }: JobSpec, start: string): Mention[] {
  return (['stdin', 'stdout', 'stderr'] as const).flatMap((field) => {
    const pattern = batchScript?.[field]
    if (!pattern) return []
    const typed = (request.system === 'slurm' ? pattern : withHome(pattern.replace(/^\$HOME/, '~')))
      .replace(/%u|\$USER/g, () => userInfo().username)
      .replace(/%\d*[AjJ]|\$(JOB_ID|PBS_JOBID)/g, FRESH)
      .replace(/\$PBS_O_WORKDIR/g, () => start)
      .replace(/%\d*\w|\$[A-Z_]+/g, UNKNOWN)
    const path = resolve(start, typed)
    const file = isFolder(path) || pattern.endsWith('/') ? join(path, FRESH) : path
    const use = field === 'stdin' ? 'read' : request.append && file === path ? 'append' : 'write'
    return { path: file, use, place: { line: request.lines.get(field) ?? 1 } }
  })
}

/** On many clusters `sh` is bash, and scripts rely on that without knowing it. */
function shellOf({ script = '', batchScript }: JobSpec): { shell?: string } {
  const isBash = existsSync('/bin/bash') && realPathOf('/bin/sh') === realPathOf('/bin/bash')
  return isBash && !batchScript?.shell && /^#![ \t]*(\/usr)?\/bin\/(env[ \t]+)?sh[ \t]*\n/.test(script)
    ? { shell: '/bin/bash' }
    : {}
}

/** An environment that the script activates itself must not be active before that. Its stand-in gets what activating does. */
function splitActivation(
  software: Software[],
  needs: ScriptNeeds,
): { active: Software[]; environments: ScriptEnvironment[] } {
  const active = [...software]
  const environments = needs.environments.map(({ path, kind, names, isActive }): ScriptEnvironment => {
    const at = active.findIndex((each) => each.searchPaths && realPathOf(each.path) === realPathOf(path))
    const own = { path, kind, names: [...names], ...(isActive && { isActive }) }
    const mounted = active[at]
    // Conda's base stays at home if no program runs in it.
    if (!mounted) return isBase(path) ? { ...own, variables: { CONDA_PREFIX: path, CONDA_DEFAULT_ENV: 'base' } } : own
    const { variables, searchPaths, ...folder } = mounted
    if (!isActive) active[at] = names.size > 0 ? folder : { ...folder, ...withoutActivation(mounted) }
    return { ...own, variables, searchPaths }
  })
  return { active, environments: environments.filter(({ names, isActive }) => isActive || names.length > 0) }
}

/** What a program needs that the script calls by its path. */
function withoutActivation({
  variables = {},
  searchPaths = {},
}: Software): Pick<Software, 'variables' | 'searchPaths'> {
  const libraries = searchPaths.LD_LIBRARY_PATH?.filter((folder) => folder.endsWith(LIBRARY_FOLDER)) ?? []
  return {
    variables: Object.fromEntries(Object.entries(variables).filter(([name]) => name.startsWith('PYTHON'))),
    searchPaths: libraries.length > 0 ? { LD_LIBRARY_PATH: libraries } : {},
  }
}

function remarksOn({ variables, replaced }: ScriptNeeds, modules: string[] = []): string[] {
  const read = Object.keys(variables)
  return [
    ...(modules.length > 0 ? [`it goes only to a site that has the modules ${modules.join(', ')}`] : []),
    ...(read.length > 0 ? [`of this shell's variables, those that it reads travel: ${read.join(', ')}`] : []),
    ...(replaced.length > 0
      ? [`a host's own program takes the place of ${firstFew(replaced)} (--software sends yours)`]
      : []),
  ]
}
