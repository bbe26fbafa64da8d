//! Frees what a test has made or has been handed, with the file's function for that, such as `grid_destroy`.

use vali_model::interface::{CType, Callable, TypeShape};

use super::builder::PlanBuilder;
use super::types::pointee;

/// A function with one of these in its name, and one parameter, is taken to free its argument.
const FREEING: [&str; 5] = ["free", "destroy", "delete", "release", "dealloc"];

impl PlanBuilder<'_> {
    /// Adds to the teardown a call that frees the struct which the variable `pointer`, of type `ty`, points
    /// to. It adds nothing if the file has no function for that. The object that was made last is freed
    /// first.
    pub fn release(&mut self, pointer: &str, ty: &CType) {
        let Some(class) = pointee(ty).filter(|_| !self.style.frees_nothing) else { return };
        let subject = self.subject;
        let points_to_class = |ty: &CType| {
            pointee(ty).is_some_and(|target| {
                matches!(target.shape, TypeShape::Class(_)) && target.name == class.name
            })
        };
        let is_freeing = |function: &&Callable| {
            FREEING.iter().any(|word| function.name.to_lowercase().contains(word))
                && function.owner.is_none()
                && function.key != subject.callable.key
                && (subject.can_name)(&function.name)
        };
        let call = |function: &Callable| match &function.parameters[..] {
            [only] if points_to_class(&only.ty) => Some(format!("{}({pointer});", function.name)),
            [only] if pointee(&only.ty).is_some_and(points_to_class) => {
                Some(format!("{}(&{pointer});", function.name))
            }
            _ => None,
        };
        if let Some(statement) = subject.interface.functions.values().filter(is_freeing).find_map(call) {
            self.teardown.insert(0, statement);
        }
    }
}
