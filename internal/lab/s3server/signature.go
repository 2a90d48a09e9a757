package s3server

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"regexp"
	"strings"
)

var authorization = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=([^/]*)/([^,]+), ?SignedHeaders=([^,]+), ?Signature=(\w+)$`)

// checkLogin verifies a request's Signature Version 4. It returns S3's code and message for a bad one.
func (s *Server) checkLogin(r *http.Request) (code, message string) {
	fields := authorization.FindStringSubmatch(r.Header.Get("Authorization"))
	if fields == nil {
		return "AccessDenied", "Access Denied"
	}
	keyID, scope, signed, signature := fields[1], fields[2], fields[3], fields[4]
	if keyID != s.keyID {
		return "InvalidAccessKeyId", "The AWS Access Key Id you provided does not exist in our records."
	}

	request := sha256.New()
	_, _ = fmt.Fprintf(request, "%s\n%s\n%s\n", r.Method, r.URL.EscapedPath(), strings.ReplaceAll(r.URL.Query().Encode(), "+", "%20"))
	for name := range strings.SplitSeq(signed, ";") {
		value := strings.Join(r.Header.Values(name), ",")
		if name == "host" {
			value = r.Host
		}
		_, _ = fmt.Fprintf(request, "%s:%s\n", name, value)
	}
	_, _ = fmt.Fprintf(request, "\n%s\n%s", signed, r.Header.Get("X-Amz-Content-Sha256"))

	key := []byte("AWS4" + s.secret)
	for _, text := range append(strings.Split(scope, "/"), fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", r.Header.Get("X-Amz-Date"), scope, request.Sum(nil))) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(text))
		key = mac.Sum(nil)
	}
	if hex.EncodeToString(key) != signature {
		return "SignatureDoesNotMatch", "The request signature we calculated does not match the signature you provided. Check your key and signing method."
	}
	return "", ""
}
