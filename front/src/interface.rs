//! Reads the types, functions and globals that a test would have to name.
#![allow(non_upper_case_globals, reason = "libclang's names")]

use std::collections::HashSet;

use clang_sys::*;
use vali_model::interface::{CType, Callable, Form, Interface, Named, Record, Shape};

use crate::clang::{Cursor, Written};
use crate::entities::{self, classify};
use crate::source::{CONSTANTS_FUNCTION, Source};
use crate::tree::Type;

const MPI_TYPES: [&str; 11] =
    ["Comm", "Datatype", "Op", "Request", "Status", "Group", "Info", "Win", "File", "Message", "Errhandler"];
/// The standard library's templates, with how many of their arguments say what they hold.
const HOLDERS: [(&str, usize); 11] = [
    ("vector", 1),
    ("deque", 1),
    ("list", 1),
    ("set", 1),
    ("multiset", 1),
    ("unordered_set", 1),
    ("map", 2),
    ("unordered_map", 2),
    ("unique_ptr", 1),
    ("span", 1),
    ("basic_ostream", 1),
];
/// Types and base classes that nest deeper are not understood.
const MAX_DEPTH: usize = 24;

pub fn read(source: &Source, root: Cursor) -> Interface {
    let mut reader = Reader { source, interface: Interface::default() };
    let mut end = 0;
    let mut tops = Vec::from_iter(root.children().into_iter().filter_map(|top| Some((top.span()?, top))));
    tops.sort_by_key(|(span, _)| (span.start, usize::MAX - span.end));
    for (span, top) in tops {
        let is_type = is_class(top) || matches!(top.kind(), CXCursor_EnumDecl | CXCursor_TypedefDecl);
        if is_type && span.start >= end {
            let text = String::from_utf8_lossy(source.text(span.clone()));
            reader.interface.types.push((source.place(span.start).0.into(), format!("{text};")));
            end = span.end;
        }
        reader.visit(top);
    }
    reader.read_library(root);
    name_pointees(&mut reader.interface);
    reader.interface
}

/// Names each struct that only a typedef of a pointer to it can spell, as in `typedef struct { … } *Handle`.
fn name_pointees(interface: &mut Interface) {
    let unnamed = |(alias, ty): (&String, &CType)| match &ty.shape {
        Shape::Pointer(to) if to.name.contains('(') => {
            Some((to.name.clone(), format!("vali::Pointee<{alias}>")))
        }
        _ => None,
    };
    for (from, to) in Vec::from_iter(interface.aliases.iter().filter_map(unnamed)) {
        let Interface { functions, records, aliases, globals, .. } = interface;
        let Some(record) = records.remove(&from) else { continue };
        records.insert(to.clone(), record);
        let signatures = functions
            .values_mut()
            .flat_map(|own| own.parameters.iter_mut().map(|own| &mut own.ty).chain([&mut own.result]));
        let fields = records.values_mut().flat_map(|own| &mut own.fields).map(|own| &mut own.ty);
        signatures
            .chain(fields)
            .chain(aliases.values_mut())
            .chain(globals.values_mut().map(|own| &mut own.ty))
            .for_each(|ty| ty.rename(&from, &to));
    }
}

struct Reader<'a> {
    source: &'a Source,
    interface: Interface,
}

fn is_class(cursor: Cursor) -> bool {
    matches!(
        cursor.kind(),
        CXCursor_StructDecl | CXCursor_ClassDecl | CXCursor_UnionDecl | CXCursor_ClassTemplate
    )
}

/// An unnamed struct or enumeration goes by its typedef's name.
fn qualified(declaration: Cursor) -> String {
    let own = declaration.name();
    let name = match own.is_empty() || own.contains('(') {
        true => declaration.ty().spelling(),
        false => entities::scope(declaration) + &own,
    };
    // The standard library's inline namespaces.
    name.replace("__cxx11::", "").replace("__1::", "")
}

/// The arguments in the spelling of a template's instance.
fn spelled_arguments(spelling: &str) -> Vec<&str> {
    let inside = spelling.split_once('<').and_then(|(_, rest)| Some(rest.rsplit_once('>')?.0));
    let mut depth = 0;
    let separates = |c: char| {
        depth += i32::from(matches!(c, '<' | '(')) - i32::from(matches!(c, '>' | ')'));
        c == ',' && depth == 0
    };
    inside.unwrap_or_default().split(separates).map(str::trim).collect()
}

fn class(ty: Written, depth: usize) -> CType {
    let template = ty.declaration().template();
    let (name, spelling) = (qualified(template), ty.spelling());
    let spelled = spelled_arguments(&spelling);
    let argument = |(index, own): (usize, Written)| match own.kind() {
        CXType_Invalid => CType::new(spelled.get(index).unwrap_or(&""), Shape::Other),
        _ => convert(own, depth),
    };
    let mut arguments = Vec::from_iter(ty.template_arguments().into_iter().enumerate().map(argument));
    // Inside a template, its bare name stands for the instance.
    if arguments.is_empty() && template.kind() == CXCursor_ClassTemplate {
        arguments.extend(template_parameters(template, None).into_iter().map(|own| CType {
            name: own.name,
            shape: if own.ty.shape == Shape::Parameter { Shape::Parameter } else { Shape::Other },
            is_const: false,
        }));
    }
    let own = name.strip_prefix("std::").unwrap_or_default();
    if matches!(own, "basic_string" | "basic_string_view")
        && arguments.first().is_some_and(|first| first.shape == Shape::Char)
    {
        return CType::new(&name.replace("basic_", ""), Shape::Class(Vec::new()));
    }
    arguments.truncate(HOLDERS.iter().find(|(known, _)| *known == own).map_or(usize::MAX, |(_, kept)| *kept));
    CType::new(&name, Shape::Class(arguments))
}

fn convert(ty: Written, depth: usize) -> CType {
    let resolved = ty.resolved();
    let bare = |spelling: String| spelling.replace("const ", "").replace("volatile ", "");
    let plain = |shape| CType::new(&bare(resolved.spelling()), shape);
    let inner = |own: Written| Box::new(convert(own, depth + 1));
    let made = |shape| CType::new("", shape);
    let declaration = ty.declaration();
    let mut own = match (ty.kind(), ty.plainer()) {
        _ if depth > MAX_DEPTH => plain(Shape::Other),
        (CXType_Typedef, Some(plainer)) => {
            let (name, under) = (qualified(declaration), convert(plainer, depth + 1));
            let is_number = matches!(under.shape, Shape::Integer { .. } | Shape::Float { .. });
            match name.strip_prefix("MPI_") {
                Some(rest) if MPI_TYPES.contains(&rest) && declaration.offset().is_none() => {
                    CType::new(&name, Shape::Mpi)
                }
                _ if name == "FILE" => CType::new(&name, Shape::File),
                _ if is_number && !is_class(declaration.parent()) && !name.contains("__") => {
                    CType { name, ..under }
                }
                _ => under,
            }
        }
        (CXType_Unexposed, _) if declaration.kind() == CXCursor_ClassTemplate => class(ty, depth + 1),
        (CXType_Unexposed, _) if bare(resolved.spelling()).starts_with("type-parameter-") => {
            let name = bare(ty.spelling());
            CType::new(&name, if name.contains(['.', ':']) { Shape::Other } else { Shape::Parameter })
        }
        (_, Some(plainer)) => convert(plainer, depth + 1),
        (CXType_Record, _) => class(ty, depth + 1),
        (CXType_Enum, _) => {
            let (name, members) = (qualified(declaration), declaration.definition().map(Cursor::children));
            let members = members.into_iter().flatten().filter(|own| own.kind() == CXCursor_EnumConstantDecl);
            // Any named enumeration may qualify its members in C++.
            let prefix = if !name.contains('(') { format!("{name}::") } else { String::new() };
            let members = members.map(|member| format!("{prefix}{}", member.name())).collect();
            CType::new(&name, Shape::Enum(members))
        }
        (CXType_Pointer, _) => made(Shape::Pointer(inner(ty.pointee()))),
        (CXType_LValueReference, _) => made(Shape::Reference(inner(ty.pointee()))),
        (CXType_RValueReference, _) => made(Shape::Moved(inner(ty.pointee()))),
        (CXType_ConstantArray | CXType_IncompleteArray | CXType_VariableArray, _) => {
            let mut element = inner(ty.element());
            element.is_const |= resolved.is_const();
            return made(Shape::Array(element, ty.length()));
        }
        (CXType_FunctionProto | CXType_FunctionNoProto, _) => {
            made(Shape::Function(ty.signature().into_iter().map(|part| *inner(part)).collect()))
        }
        (CXType_Char_S | CXType_Char_U, _) => plain(Shape::Char),
        (CXType_Bool, _) => CType::new("bool", Shape::Bool),
        _ => match classify(resolved) {
            Type::Void => plain(Shape::Void),
            Type::Integer { bits, signed } => plain(Shape::Integer { bits, signed }),
            Type::Float => plain(Shape::Float { bits: (8 * resolved.bytes()).min(128) as u8 }),
            _ => CType::new(&bare(ty.spelling()), Shape::Other),
        },
    };
    own.is_const = resolved.is_const();
    own
}

/// With `source`, those that have a default are left out.
fn template_parameters(template: Cursor, source: Option<&Source>) -> Vec<Named> {
    let has_default = |own: &Cursor| {
        source.is_some_and(|source| {
            source.tokens_in(&own.span().unwrap_or_default()).any(|index| source.token(index) == b"=")
        })
    };
    let parameter = |own: Cursor| {
        let ty = match own.kind() {
            CXCursor_TemplateTypeParameter => CType::new(&own.name(), Shape::Parameter),
            CXCursor_NonTypeTemplateParameter => convert(own.written_type(), 0),
            CXCursor_TemplateTemplateParameter => CType::default(),
            _ => return None,
        };
        Some(Named { name: own.name(), ty })
    };
    template.children().into_iter().filter(|own| !has_default(own)).filter_map(parameter).collect()
}

impl Reader<'_> {
    fn file(&self, cursor: Cursor) -> String {
        cursor.offset().map(|offset| self.source.place(offset).0.into()).unwrap_or_default()
    }

    fn visit(&mut self, cursor: Cursor) {
        match cursor.kind() {
            _ if cursor.offset().is_none() || cursor.name() == CONSTANTS_FUNCTION => {}
            _ if cursor.is_function() && cursor.is_definition() => {
                let callable = self.callable(cursor);
                self.interface.functions.insert(callable.key.clone(), callable);
            }
            CXCursor_TypedefDecl | CXCursor_TypeAliasDecl => {
                self.interface.aliases.insert(qualified(cursor), convert(cursor.written_type(), 0));
            }
            CXCursor_VarDecl => {
                let global = self.interface.globals.entry(qualified(cursor)).or_default();
                global.has_initializer |= cursor.initializer().is_some();
                global.ty = convert(cursor.written_type(), 0);
                global.is_exported = cursor.linkage() == CXLinkage_External;
                global.is_thread_local = cursor.is_thread_local();
                let first = cursor.first_declaration().offset();
                global.declared_in = first.map(|at| self.source.place(at).0.into()).unwrap_or_default();
            }
            kind if is_class(cursor)
                || matches!(kind, CXCursor_Namespace | CXCursor_LinkageSpec | CXCursor_UnexposedDecl) =>
            {
                if is_class(cursor) && cursor.is_definition() {
                    let mut record = Record {
                        template: template_parameters(cursor, Some(self.source)),
                        is_union: kind == CXCursor_UnionDecl,
                        is_abstract: cursor.is_abstract(),
                        defined_in: self.file(cursor),
                        ..Record::default()
                    };
                    self.add_members(cursor, &mut record, 0);
                    self.interface.records.entry(qualified(cursor)).or_insert(record);
                }
                cursor.children().into_iter().for_each(|child| self.visit(child));
            }
            _ => {}
        }
    }

    fn read_library(&mut self, root: Cursor) {
        let is_block = |own: &Cursor| matches!(own.kind(), CXCursor_LinkageSpec | CXCursor_UnexposedDecl);
        let tops = root
            .children()
            .into_iter()
            .flat_map(|top| if is_block(&top) { top.children() } else { vec![top] });
        let named =
            HashSet::<&[u8]>::from_iter((0..self.source.tokens.len()).map(|index| self.source.token(index)));
        fn is_handle(ty: &CType) -> bool {
            matches!(&ty.shape, Shape::Pointer(to) if matches!(to.shape, Shape::Class(_)) || is_handle(to))
        }
        for function in tops.filter(|own| own.kind() == CXCursor_FunctionDecl && own.offset().is_none()) {
            let own = self.callable(function);
            if is_handle(&own.result) || own.parameters.iter().any(|parameter| is_handle(&parameter.ty)) {
                let is_named = named.contains(own.name.as_bytes());
                self.interface.library.push((own, is_named));
            }
        }
    }

    fn add_members(&self, class: Cursor, record: &mut Record, depth: usize) {
        for member in class.children() {
            let is_constructor = member.function_kind() == CXCursor_Constructor;
            record.has_constructors |= is_constructor && depth == 0;
            match member.kind() {
                _ if !member.is_public() || !member.is_available() => {}
                CXCursor_FieldDecl if !member.name().is_empty() => {
                    record.fields.push(Named { name: member.name(), ty: convert(member.written_type(), 0) })
                }
                CXCursor_CXXBaseSpecifier if depth < MAX_DEPTH => {
                    let base = member.written_type().declaration().definition();
                    base.into_iter().for_each(|base| self.add_members(base, record, depth + 1));
                }
                _ if is_constructor && (depth > 0 || member.copies_or_moves()) => {}
                _ if member.is_function() => record.members.push(self.callable(member)),
                _ => {}
            }
        }
    }

    fn callable(&self, cursor: Cursor) -> Callable {
        let is_cxx = self.source.dialect.cxx > 0;
        let key = if is_cxx { entities::key(self.source, cursor) } else { cursor.name() };
        let owner = Some(cursor.parent()).filter(|parent| is_class(*parent));
        let parameter = |own: Cursor| {
            let mut ty = convert(own.written_type(), 0);
            ty = match ty.shape {
                Shape::Function(_) => CType::new("", Shape::Pointer(ty.into())),
                _ => ty,
            };
            Named { name: own.name(), ty }
        };
        Callable {
            name: if owner.is_some() { cursor.name() } else { qualified(cursor) },
            owner: owner.map(qualified),
            form: match cursor.function_kind() {
                CXCursor_Constructor => Form::Constructor,
                CXCursor_Destructor => Form::Destructor,
                _ if owner.is_none() || cursor.is_static_member() => Form::Function,
                _ if cursor.may_change_its_object() => Form::Method,
                _ => Form::ConstMethod,
            },
            parameters: crate::declarations::parameters(cursor).into_iter().map(parameter).collect(),
            result: convert(cursor.written_result(), 0),
            template: template_parameters(cursor, Some(self.source)),
            is_hidden: !cursor.first_declaration().is_public() || owner.is_some_and(|own| !own.is_public()),
            is_variadic: cursor.is_variadic() && cursor.ty().kind() != CXType_FunctionNoProto,
            is_exported: cursor.linkage() == CXLinkage_External && !(is_cxx && cursor.is_inline()),
            has_c_linkage: key == cursor.name(),
            declared_in: self.file(cursor.first_declaration()),
            key,
        }
    }
}
