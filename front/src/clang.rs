//! The one module that calls libclang.
//!
//! Every call here is safe for the same reason: libclang is loaded on this thread, and a `Cursor` or
//! `Type` borrows the translation unit that it points into. libclang's queries accept null cursors.
#![allow(non_upper_case_globals, reason = "libclang's names")]

use std::ffi::{CStr, CString, OsString, c_void};
use std::marker::PhantomData;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Result, anyhow, ensure};
use clang_sys::*;

use crate::lexer::Span;

/// The oldest version that vali is tested with.
const OLDEST: u32 = 14;

macro_rules! call {
    ($call:expr) => {{
        // SAFETY: see the module's comment.
        unsafe { $call }
    }};
}

/// Variables to set before libclang is loaded. They keep it on the caller's large stack, and spare
/// the search of every library folder where Debian's layout is found.
pub fn environment() -> Vec<(&'static str, OsString)> {
    let mut usual =
        (OLDEST..40).rev().map(|version| format!("/usr/lib/llvm-{version}/lib/libclang-{version}.so.1"));
    let path = match std::env::var_os("LIBCLANG_PATH") {
        // clang-sys panics on a path without a last component, such as `.`.
        Some(path) => Some(crate::canonical(path.as_ref()).into()),
        None => usual.find(|path| Path::new(path).exists()).map(OsString::from),
    };
    [("LIBCLANG_NOTHREADS", "1".into())].into_iter().chain(path.map(|path| ("LIBCLANG_PATH", path))).collect()
}

/// Loads libclang for this thread.
fn load() -> Result<()> {
    if !is_loaded() {
        clang_sys::load().map_err(|_| anyhow!("libclang was not found"))?;
    }
    ensure!(clang_Cursor_getVarDeclInitializer::is_loaded(), "libclang is older than version {OLDEST}");
    Ok(())
}

/// The version of the libclang that `vali-cc` uses.
pub fn version() -> Result<String> {
    load()?;
    Ok(string(call!(clang_getClangVersion())))
}

fn string(text: CXString) -> String {
    let bytes = call!(clang_getCString(text));
    let copy =
        if bytes.is_null() { String::new() } else { call!(CStr::from_ptr(bytes)).to_string_lossy().into() };
    call!(clang_disposeString(text));
    copy
}

pub struct TranslationUnit {
    index: CXIndex,
    unit: CXTranslationUnit,
    file: CXFile,
}

impl Drop for TranslationUnit {
    fn drop(&mut self) {
        call!(clang_disposeTranslationUnit(self.unit));
        call!(clang_disposeIndex(self.index));
    }
}

impl TranslationUnit {
    /// With `skips_system_bodies`, it reads no bodies of functions in C++ system headers, which is quicker.
    pub fn parse(path: &Path, arguments: &[OsString], skips_system_bodies: bool) -> Result<TranslationUnit> {
        load()?;
        let name = CString::new(path.as_os_str().as_bytes())?;
        let words: Vec<CString> =
            arguments.iter().map(|a| CString::new(a.as_bytes())).collect::<Result<_, _>>()?;
        let pointers = Vec::from_iter(words.iter().map(|word| word.as_ptr()));
        let mut parsed =
            TranslationUnit { index: call!(clang_createIndex(0, 0)), unit: null_mut(), file: null_mut() };
        if skips_system_bodies {
            // Only the indexer can, but it does not keep going after a fatal error.
            let (action, mut callbacks) =
                (call!(clang_IndexAction_create(parsed.index)), IndexerCallbacks::default());
            let status = call!(clang_indexSourceFile(
                action,
                null_mut(),
                &mut callbacks,
                size_of::<IndexerCallbacks>() as u32,
                CXIndexOptSkipParsedBodiesInSession,
                name.as_ptr(),
                pointers.as_ptr(),
                pointers.len() as i32,
                null_mut(),
                0,
                &mut parsed.unit,
                CXTranslationUnit_None
            ));
            call!(clang_IndexAction_dispose(action));
            if status != CXError_Success || parsed.diagnostics().any(|own| own.0 == CXDiagnostic_Fatal) {
                return Self::parse(path, arguments, false);
            }
        } else {
            let status = call!(clang_parseTranslationUnit2(
                parsed.index,
                name.as_ptr(),
                pointers.as_ptr(),
                pointers.len() as i32,
                null_mut(),
                0,
                CXTranslationUnit_KeepGoing,
                &mut parsed.unit
            ));
            ensure!(status == CXError_Success, "libclang could not parse it (error {status})");
        }
        parsed.file = call!(clang_getFile(parsed.unit, name.as_ptr()));
        Ok(parsed)
    }

    pub fn root(&self) -> Cursor<'_> {
        Cursor { raw: call!(clang_getTranslationUnitCursor(self.unit)), unit: self }
    }

    /// The errors in the parsed file itself, each with its offset.
    pub fn errors(&self) -> Vec<(usize, String)> {
        let errors = self.diagnostics().filter(|(severity, ..)| *severity >= CXDiagnostic_Error);
        errors.filter_map(|(_, offset, message)| Some((offset?, message))).collect()
    }

    fn diagnostics(&self) -> impl Iterator<Item = (CXDiagnosticSeverity, Option<usize>, String)> {
        (0..call!(clang_getNumDiagnostics(self.unit))).map(|index| {
            let diagnostic = call!(clang_getDiagnostic(self.unit, index));
            let offset = self.offset(call!(clang_getDiagnosticLocation(diagnostic)));
            let severity = call!(clang_getDiagnosticSeverity(diagnostic));
            let message = string(call!(clang_getDiagnosticSpelling(diagnostic)));
            call!(clang_disposeDiagnostic(diagnostic));
            (severity, offset, message)
        })
    }

    fn offset(&self, location: CXSourceLocation) -> Option<usize> {
        let (mut file, mut offset) = (null_mut(), 0);
        call!(clang_getExpansionLocation(location, &mut file, null_mut(), null_mut(), &mut offset));
        (file == self.file).then_some(offset as usize)
    }
}

#[derive(Clone, Copy)]
pub struct Cursor<'unit> {
    raw: CXCursor,
    unit: &'unit TranslationUnit,
}

impl<'unit> Cursor<'unit> {
    fn other(self, raw: CXCursor) -> Self {
        Cursor { raw, ..self }
    }

    pub fn kind(self) -> CXCursorKind {
        self.raw.kind
    }

    pub fn name(self) -> String {
        string(call!(clang_getCursorSpelling(self.raw)))
    }

    pub fn children(self) -> Vec<Self> {
        extern "C" fn collect(child: CXCursor, _: CXCursor, into: *mut c_void) -> CXChildVisitResult {
            // SAFETY: `into` is the vector below, which outlives the visit.
            unsafe { &mut *into.cast::<Vec<CXCursor>>() }.push(child);
            CXChildVisit_Continue
        }
        let mut children = Vec::<CXCursor>::new();
        call!(clang_visitChildren(self.raw, collect, (&raw mut children).cast()));
        children.into_iter().map(|raw| self.other(raw)).collect()
    }

    /// Where its name is in the parsed file; `None` in a header.
    pub fn offset(self) -> Option<usize> {
        self.unit.offset(call!(clang_getCursorLocation(self.raw)))
    }

    /// A statement's extent leaves out its `;`.
    pub fn span(self) -> Option<Span> {
        let extent = call!(clang_getCursorExtent(self.raw));
        let own = || {
            Some(
                self.unit.offset(call!(clang_getRangeStart(extent)))?
                    ..self.unit.offset(call!(clang_getRangeEnd(extent)))?,
            )
        };
        // A template that only an `auto` parameter makes one has no `template` to start at.
        let abbreviated = || Some(self.offset()?..self.children().pop()?.span()?.end);
        own().or_else(|| (self.kind() == CXCursor_FunctionTemplate).then(abbreviated)?)
    }

    /// With a class template's parameters or arguments.
    pub fn display_name(self) -> String {
        string(call!(clang_getCursorDisplayName(self.raw)))
    }

    /// The same in every file that declares the same entity.
    pub fn usr(self) -> String {
        string(call!(clang_getCursorUSR(self.raw)))
    }

    /// Of a call, or the parameters of a function that is no template.
    pub fn arguments(self) -> Option<Vec<Self>> {
        let count = u32::try_from(call!(clang_Cursor_getNumArguments(self.raw))).ok()?;
        Some((0..count).map(|index| self.other(call!(clang_Cursor_getArgument(self.raw, index)))).collect())
    }

    /// What an overloaded name in a template may stand for.
    pub fn overloads(self) -> Vec<Self> {
        let count = call!(clang_getNumOverloadedDecls(self.raw));
        (0..count).map(|index| self.other(call!(clang_getOverloadedDecl(self.raw, index)))).collect()
    }

    /// The declaration whose text an instance of a template runs. An explicit specialization is its own.
    pub fn pattern(self) -> Self {
        let template = self.other(call!(clang_getSpecializedCursorTemplate(self.raw)));
        // An instance is located where its pattern is declared or defined.
        let at = |other: Self| {
            call!(clang_equalLocations(clang_getCursorLocation(self.raw), clang_getCursorLocation(other.raw)))
                != 0
        };
        if !template.is_function() {
            return self;
        }
        let pattern = template.pattern();
        let defined = pattern.other(call!(clang_getCursorDefinition(pattern.raw)));
        let named = [template, pattern, pattern.first_declaration(), defined];
        if named.into_iter().any(at) { pattern } else { self }
    }

    pub fn is_function(self) -> bool {
        matches!(
            self.kind(),
            CXCursor_FunctionDecl
                | CXCursor_FunctionTemplate
                | CXCursor_CXXMethod
                | CXCursor_Constructor
                | CXCursor_Destructor
                | CXCursor_ConversionFunction
        )
    }

    /// For a function template, the kind of its instances.
    pub fn function_kind(self) -> CXCursorKind {
        match self.kind() {
            CXCursor_FunctionTemplate => call!(clang_getTemplateCursorKind(self.raw)),
            kind => kind,
        }
    }

    pub fn is_declaration(self) -> bool {
        call!(clang_isDeclaration(self.kind())) != 0
    }

    pub fn is_thread_local(self) -> bool {
        call!(clang_getCursorTLSKind(self.raw)) != CXTLS_None
    }

    pub fn is_bit_field(self) -> bool {
        call!(clang_Cursor_isBitField(self.raw)) != 0
    }

    /// The declaration of its type.
    pub fn type_declaration(self) -> Self {
        Cursor { raw: call!(clang_getTypeDeclaration(self.ty().0)), unit: self.unit }
    }

    pub fn has_attributes(self) -> bool {
        call!(clang_Cursor_hasAttrs(self.raw)) != 0
    }

    pub fn is_variadic(self) -> bool {
        call!(clang_Cursor_isVariadic(self.raw)) != 0
    }

    pub fn is_virtual(self) -> bool {
        call!(clang_CXXMethod_isVirtual(self.raw)) != 0
    }

    pub fn is_dynamic_call(self) -> bool {
        call!(clang_Cursor_isDynamicCall(self.raw)) != 0
    }

    pub fn may_change_its_object(self) -> bool {
        call!(clang_CXXMethod_isConst(self.raw)) == 0 && call!(clang_CXXMethod_isStatic(self.raw)) == 0
    }

    pub fn result_type(self) -> Type<'unit> {
        Type::new(call!(clang_getCursorResultType(self.raw)))
    }

    pub fn is_code(self) -> bool {
        call!(clang_isExpression(self.kind())) != 0 || call!(clang_isStatement(self.kind())) != 0
    }

    pub fn is_definition(self) -> bool {
        call!(clang_isCursorDefinition(self.raw)) != 0
    }

    pub fn referenced(self) -> Self {
        self.other(call!(clang_getCursorReferenced(self.raw)))
    }

    pub fn first_declaration(self) -> Self {
        self.other(call!(clang_getCanonicalCursor(self.raw)))
    }

    pub fn parent(self) -> Self {
        self.other(call!(clang_getCursorSemanticParent(self.raw)))
    }

    pub fn initializer(self) -> Option<Self> {
        Some(self.other(call!(clang_Cursor_getVarDeclInitializer(self.raw))))
            .filter(|cursor| cursor.is_code())
    }

    pub fn linkage(self) -> CXLinkageKind {
        call!(clang_getCursorLinkage(self.raw))
    }

    pub fn storage_class(self) -> CX_StorageClass {
        call!(clang_Cursor_getStorageClass(self.raw))
    }

    /// The value of a constant expression or of a variable's initializer. Side effects are ignored.
    pub fn integer(self) -> Option<i64> {
        let result = call!(clang_Cursor_Evaluate(self.raw));
        if result.is_null() {
            return None;
        }
        let value = match call!(clang_EvalResult_getKind(result)) {
            CXEval_Int if call!(clang_EvalResult_isUnsignedInt(result)) != 0 => {
                i64::try_from(call!(clang_EvalResult_getAsUnsigned(result))).ok()
            }
            CXEval_Int => Some(call!(clang_EvalResult_getAsLongLong(result))),
            _ => None,
        };
        call!(clang_EvalResult_dispose(result));
        value
    }

    pub fn written_type(self) -> Written<'unit> {
        Written { raw: call!(clang_getCursorType(self.raw)), unit: self.unit }
    }

    pub fn written_result(self) -> Written<'unit> {
        Written { raw: call!(clang_getCursorResultType(self.raw)), unit: self.unit }
    }

    /// The template that a class is an instance of, or itself.
    pub fn template(self) -> Self {
        Some(self.other(call!(clang_getSpecializedCursorTemplate(self.raw))))
            .filter(|template| template.is_declaration())
            .unwrap_or(self)
    }

    pub fn definition(self) -> Option<Self> {
        Some(self.other(call!(clang_getCursorDefinition(self.raw)))).filter(|own| own.is_declaration())
    }

    pub fn is_public(self) -> bool {
        !matches!(call!(clang_getCXXAccessSpecifier(self.raw)), CX_CXXPrivate | CX_CXXProtected)
    }

    /// A deleted function is not.
    pub fn is_available(self) -> bool {
        call!(clang_getCursorAvailability(self.raw)) != CXAvailability_NotAvailable
    }

    pub fn is_inline(self) -> bool {
        call!(clang_Cursor_isFunctionInlined(self.raw)) != 0
    }

    pub fn is_static_member(self) -> bool {
        call!(clang_CXXMethod_isStatic(self.raw)) != 0
    }

    pub fn is_abstract(self) -> bool {
        call!(clang_CXXRecord_isAbstract(self.raw)) != 0
    }

    pub fn copies_or_moves(self) -> bool {
        call!(clang_CXXConstructor_isCopyConstructor(self.raw)) != 0
            || call!(clang_CXXConstructor_isMoveConstructor(self.raw)) != 0
    }

    /// With typedefs resolved.
    pub fn ty(self) -> Type<'unit> {
        Type::new(call!(clang_getCursorType(self.raw)))
    }
}

#[derive(Clone, Copy)]
pub struct Type<'unit>(CXType, PhantomData<&'unit TranslationUnit>);

impl Type<'_> {
    fn new(raw: CXType) -> Self {
        Type(call!(clang_getCanonicalType(raw)), PhantomData)
    }

    pub fn kind(self) -> CXTypeKind {
        self.0.kind
    }

    pub fn spelling(self) -> String {
        string(call!(clang_getTypeSpelling(self.0)))
    }

    pub fn bytes(self) -> i64 {
        call!(clang_Type_getSizeOf(self.0))
    }

    pub fn is_const(self) -> bool {
        call!(clang_isConstQualifiedType(self.0)) != 0
    }

    pub fn is_volatile(self) -> bool {
        call!(clang_isVolatileQualifiedType(self.0)) != 0
    }

    pub fn is_plain_data(self) -> bool {
        call!(clang_isPODType(self.0)) != 0
    }

    pub fn is_reference(self) -> bool {
        matches!(self.kind(), CXType_LValueReference | CXType_RValueReference)
    }

    /// What it refers to, or itself.
    pub fn unreferenced(self) -> Self {
        if self.is_reference() { self.pointee() } else { self }
    }

    pub fn pointee(self) -> Self {
        Type::new(call!(clang_getPointeeType(self.0)))
    }

    /// For an array, its elements' type, and their number if that is constant.
    pub fn elements(self) -> Option<(Self, Option<u64>)> {
        let element = Type::new(call!(clang_getArrayElementType(self.0)));
        (element.kind() != CXType_Invalid)
            .then(|| (element, call!(clang_getArraySize(self.0)).try_into().ok()))
    }

    /// Equal for the types of one struct or class.
    pub fn declaration_hash(self) -> u32 {
        call!(clang_hashCursor(clang_getCanonicalCursor(clang_getTypeDeclaration(self.0))))
    }

    /// The integer type beneath an enumeration.
    pub fn underlying(self) -> Self {
        Type::new(call!(clang_getEnumDeclIntegerType(clang_getTypeDeclaration(self.0))))
    }
}

/// A type as the code spells it, typedefs and all.
#[derive(Clone, Copy)]
pub struct Written<'unit> {
    raw: CXType,
    unit: &'unit TranslationUnit,
}

impl<'unit> Written<'unit> {
    fn other(self, raw: CXType) -> Self {
        Written { raw, ..self }
    }

    pub fn kind(self) -> CXTypeKind {
        self.raw.kind
    }

    pub fn spelling(self) -> String {
        string(call!(clang_getTypeSpelling(self.raw)))
    }

    pub fn resolved(self) -> Type<'unit> {
        Type::new(self.raw)
    }

    pub fn declaration(self) -> Cursor<'unit> {
        Cursor { raw: call!(clang_getTypeDeclaration(self.raw)), unit: self.unit }
    }

    /// With one layer of naming taken off, if it has one.
    pub fn plainer(self) -> Option<Self> {
        let raw = match self.kind() {
            CXType_Elaborated => call!(clang_Type_getNamedType(self.raw)),
            CXType_Typedef => call!(clang_getTypedefDeclUnderlyingType(self.declaration().raw)),
            CXType_Auto | CXType_Unexposed => self.resolved().0,
            _ => return None,
        };
        (raw.kind != CXType_Invalid && call!(clang_equalTypes(raw, self.raw)) == 0).then(|| self.other(raw))
    }

    pub fn pointee(self) -> Self {
        self.other(call!(clang_getPointeeType(self.raw)))
    }

    pub fn element(self) -> Self {
        self.other(call!(clang_getArrayElementType(self.raw)))
    }

    pub fn length(self) -> Option<u64> {
        call!(clang_getArraySize(self.raw)).try_into().ok()
    }

    /// A function's result, then its parameters.
    pub fn signature(self) -> Vec<Self> {
        let parameters = (0..call!(clang_getNumArgTypes(self.raw)).max(0) as u32)
            .map(|index| self.other(call!(clang_getArgType(self.raw, index))));
        [self.other(call!(clang_getResultType(self.raw)))].into_iter().chain(parameters).collect()
    }

    /// One that is a value is of the kind `Invalid`.
    pub fn template_arguments(self) -> Vec<Self> {
        (0..call!(clang_Type_getNumTemplateArguments(self.raw)).max(0) as u32)
            .map(|index| self.other(call!(clang_Type_getTemplateArgumentAsType(self.raw, index))))
            .collect()
    }
}
