import { expect, test } from 'vitest'
import { isLent, moduleMismatch } from '../../src/policy/module-matching.ts'

const machine = {
  modules: ['gcc/12.2', 'gcc/13.1', 'python3.11', 'bio/bwa/0.7'],
  moduleBranches: [
    { after: ['gcc/12.2'], modules: ['openmpi/4'] },
    { after: ['gcc/12.2', 'openmpi'], modules: ['fftw/3'] },
  ],
}

test.each([
  ['gcc gcc/12 gcc/12.2 bio/bwa', undefined],
  ['gcc/1', 'lacks the module gcc/1'],
  ['python3', 'lacks the module python3'],
  ['gcc/12 openmpi fftw', undefined],
  ['openmpi gcc/12.2', 'lacks the module openmpi, unless it comes after gcc/12.2'],
  ['gcc openmpi', 'lacks the module openmpi, unless it comes after gcc/12.2'],
  ['gcc/12.2 fftw', 'lacks the module fftw, unless it comes after gcc/12.2 and openmpi'],
])('a task with the modules %s is told: %s', (names, lack) => {
  expect(moduleMismatch(names.split(' '), machine)).toBe(lack)
})

test('a module is lent by its name in any case, or by one version', () => {
  const asked = ['R', 'R/4.3', 'rstudio', 'cuda/12', 'cuda', 'cuda/11']
  expect(asked.filter((name) => isLent(name, ['r', 'cuda/12']))).toEqual(['R', 'R/4.3', 'cuda/12'])
  expect(['ourtool/1', 'MATLAB/2024', 'chem/vasp/6'].filter((name) => isLent(name, ['free', 'matlab']))).toEqual([
    'ourtool/1',
    'MATLAB/2024',
  ])
})
