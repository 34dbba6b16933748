<?xml version="1.0" encoding="UTF-8"?>
<sbml xmlns="http://www.sbml.org/sbml/level2/version4" level="2" version="4">
  <model id="receptor">
    <listOfCompartments>
      <compartment id="cell" size="1"/>
    </listOfCompartments>
    <listOfSpecies>
      <species id="R" compartment="cell" initialConcentration="1"/>
      <species id="Rp" compartment="cell" initialConcentration="0"/>
    </listOfSpecies>
    <listOfParameters>
      <parameter id="ligand" value="0"/>
      <parameter id="k_basal"/>
      <parameter id="k_on"/>
      <parameter id="k_off"/>
    </listOfParameters>
    <listOfReactions>
      <reaction id="phosphorylation" reversible="false">
        <listOfReactants><speciesReference species="R"/></listOfReactants>
        <listOfProducts><speciesReference species="Rp"/></listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply>
              <times/><ci>cell</ci><ci>R</ci>
              <apply><plus/><ci>k_basal</ci><apply><times/><ci>k_on</ci><ci>ligand</ci></apply></apply>
            </apply>
          </math>
        </kineticLaw>
      </reaction>
      <reaction id="dephosphorylation" reversible="false">
        <listOfReactants><speciesReference species="Rp"/></listOfReactants>
        <listOfProducts><speciesReference species="R"/></listOfProducts>
        <kineticLaw>
          <math xmlns="http://www.w3.org/1998/Math/MathML">
            <apply><times/><ci>cell</ci><ci>k_off</ci><ci>Rp</ci></apply>
          </math>
        </kineticLaw>
      </reaction>
    </listOfReactions>
  </model>
</sbml>
