/**
 * Well-known programs whose licences seldom cover guests, by the names of their modules in lower case. Nothing in a
 * module file says so, and a site lends these only if its owner names them.
 */
export const LICENSED_MODULES = new Set(
  [
    'matlab mathematica maple magma idl sas spss stata stata-mp stata-se gams ampl gurobi cplex knitro mosek xpress nag',
    'abaqus ansys cfx fluent comsol starccm starccm+ star-ccm+ ls-dyna lsdyna nastran hyperworks lumerical tecplot',
    'gaussian gaussview vasp castep crystal molpro turbomole qchem q-chem orca adf ams wien2k amber charmm',
    'schrodinger rosetta ccp4 phenix cryosparc totalview ddt forge cadence synopsys',
  ].flatMap((line) => line.split(' ')),
)
