//! Python's `fanpipe.map`, with Jupyter and NumPy.

use crate::script;
use crate::support::*;

#[test]
fn a_notebook_maps_its_own_definitions_and_can_be_interrupted() {
    Scene::new().run(with_python_package(&script("tests/peers/notebook.py"))).exits(0);
}

#[test]
fn arrays_of_any_layout_go_there_and_back() {
    Scene::new().run(with_python_package(&script("tests/peers/arrays.py"))).exits(0);
}
